//! LOAD DATA LOCAL.

use shardcat_catalog::ColumnType;
use shardcat_config::Verb;
use shardcat_placement::{Rule, Value};
use shardcat_sql::ast::{ColumnName, Load, Source, TableSource};
use shardcat_sql::records::{Field, Splitter};
use shardcat_sql::{Charset, Kind, Literal, Span, Statement, quote};
use shardcat_wire::SqlError;

use super::Subject;
use super::generated::{generated_column, sequence_of};
use super::insert::position;
use crate::analysis::Analysis;
use crate::routing::{Conversions, Target};
use crate::{Bindings, Effects, PlanError, Template};

#[derive(Debug)]
pub struct LoadPlan {
    pub subject: Subject,
    pub effects: Effects,
    pub load: Load,
    /// The column that the proxy fills with ids.
    pub generated: Option<usize>,
    /// The field and the column of each part of the key, then of the id. None if no shard can load records as they are.
    pub placing: Option<Vec<(usize, usize)>>,
    /// Of each field, whether the server looks for characters of several bytes in it.
    are_text: Vec<bool>,
    tail: Template,
}

impl LoadPlan {
    pub fn splitter(&self, charset: Charset) -> Splitter {
        Splitter::new(self.load.format.clone(), charset, self.are_text.clone())
    }

    /// Appends the values that place a record. False if one of them is not certain.
    pub fn read(&self, text: &[u8], fields: &[Field], charset: Charset, values: &mut Vec<Value>) -> bool {
        let value = |&(field, column): &(usize, usize)| {
            let bytes = &text[fields.get(field).filter(|field| field.is_plain)?.bytes.clone()];
            let literal = Literal::String { bytes: bytes.into(), charset: Some(charset) };
            let kind = &self.subject.definition().columns[column].kind;
            Conversions::default().stored(&literal, kind, false).filter(|_| !matches!(bytes, b"" | b"NULL"))
        };
        self.placing.iter().flatten().all(|part| value(part).map(|value| values.push(value)).is_some())
    }

    /// MySQL reads a field's variable in the character set that it last had, perhaps for another session.
    pub fn reset_variables(&self, statement: &Statement<'_>, charset: &str) -> Option<Vec<u8>> {
        let value = format!(" = CONVERT('' USING {})", quote::name(&[charset]));
        let variables = self.load.fields.iter().filter(|&&token| statement.kind(token) == Kind::UserVariable);
        let items: Vec<_> =
            variables.map(|&token| [statement.bytes(Span::of(token)), value.as_bytes()].concat()).collect();
        (!items.is_empty() && !statement.dialect.mariadb).then(|| [b"SET ", &items.join(&b',')[..]].concat())
    }

    /// For the physical table with this quoted name.
    pub fn sql(&self, table: &[u8], charset: &str, bindings: &Bindings<'_>, target: &Target) -> Vec<u8> {
        let (verb, format) =
            (if self.load.replace { "REPLACE" } else { "IGNORE" }, bindings.statement.bytes(self.load.format_span));
        let head = format!("LOAD DATA LOCAL INFILE 'shardcat' {verb} INTO TABLE ");
        let mut sql =
            [head.as_bytes(), table, b" CHARACTER SET ", quote::name(&[charset]).as_bytes(), b" ", format, b" "]
                .concat();
        self.tail.render(bindings, target, &mut sql);
        sql
    }
}

pub(crate) fn plan_load(analysis: &mut Analysis<'_>, load: Load) -> Result<LoadPlan, PlanError> {
    let (statement, end) = (analysis.statement, load.table.span().end);
    if load.format.is_fixed() {
        return Err(
            SqlError::unsupported("splitting a file of fixed-width rows", "save it with a field terminator").into()
        );
    }
    analysis.enter(
        &[Source::Table(TableSource { name: load.table, alias: None, alias_position: end, end })],
        None,
        false,
    )?;
    analysis.writes(0, Verb::Insert)?;
    load.replace.then(|| analysis.writes(0, Verb::Delete)).transpose()?;
    let mut fields = Vec::new();
    for &token in &load.fields {
        fields.push(match statement.kind(token) {
            Kind::UserVariable => analysis.assigns(token).map(|()| None)?,
            _ => Some(position(analysis, ColumnName { table: None, column: token })?),
        });
    }
    let mut assigned = Vec::new();
    for assignment in &load.assignments {
        assigned.push(position(analysis, assignment.column)?);
        analysis.expr(&assignment.value)?;
    }
    if analysis.references.len() > 1 {
        return Err(SqlError::unsupported("a subquery in LOAD DATA", "load the rows, then UPDATE them").into());
    }
    let (subject, catalog) = (analysis.subject(0), analysis.context.catalog);
    subject.check_writable()?;
    let (reference, columns) = (subject.reference(), &subject.definition().columns);
    let mut tail = analysis.edits.apply(load.tail);
    if fields.is_empty() {
        fields = (0..columns.len()).filter(|&column| !columns[column].invisible).map(Some).collect();
        // Named, since the rows may go through a table with other columns.
        let names =
            fields.iter().flatten().map(|&at| quote::qualified(&[&columns[at].name], statement.dialect.charset));
        let list = [b"(", &names.collect::<Vec<_>>().join(&b',')[..], b") "].concat();
        if statement.kind(load.tail.start) != Kind::Open {
            tail = Template::joined([Template::of([list.into()]), tail], "");
        }
    }

    let is_plain = reference.is_plain() && sequence_of(&reference.table, catalog).is_none();
    let generated = generated_column(reference, catalog)?.filter(|_| !is_plain);
    let needs_other_shards = !subject.spanning_keys.is_empty()
        || !subject.children.is_empty()
        || matches!(reference.table.layout.rule, Rule::WithParent { .. });
    let has_own_ids = is_plain && columns.iter().any(|column| column.auto_increment);
    let is_direct =
        !needs_other_shards && subject.slot.is_none() && !reference.has_copies() && analysis.obstacle.is_none();
    let field_of = |&column: &usize| {
        let is_given = !assigned.contains(&column) && !columns[column].generated;
        Some((fields.iter().rposition(|field| *field == Some(column)).filter(|_| is_given)?, column))
    };
    // A server's own ids count as uncertain too, since LOAD DATA does not report them.
    let generated = generated.or_else(|| columns.iter().position(|column| column.auto_increment && has_own_ids));
    let placing = reference.key.iter().chain(&generated).map(field_of).collect::<Option<_>>().filter(|_| is_direct);
    let is_text = |column: usize| {
        matches!(columns[column].kind, ColumnType::Text { .. } | ColumnType::Enum | ColumnType::Set | ColumnType::Json)
    };
    let are_text = fields.iter().map(|field| !statement.dialect.mariadb || field.is_some_and(is_text)).collect();
    Ok(LoadPlan { effects: analysis.effects.clone(), generated, placing, are_text, tail, subject, load })
}
