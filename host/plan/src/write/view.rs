//! CREATE VIEW. The default node gets a view with the same columns and no rows, whose text carries the logical query.

use shardcat_catalog::View;
use shardcat_config::Verb;
use shardcat_sql::ast::{self, Ddl};
use shardcat_sql::{Span, quote};
use shardcat_wire::SqlError;

use super::DdlStep;
use super::ddl::resolve;
use super::guards::Guards;
use crate::analysis::Analysis;
use crate::routing::Routing;
use crate::template::Piece;
use crate::{PlanError, Template};

pub(super) fn plan_view(analysis: &mut Analysis<'_>, ddl: &Ddl, view: &ast::View) -> Result<DdlStep, PlanError> {
    let (statement, context, charset) = (analysis.statement, analysis.context, analysis.statement.dialect.charset);
    let own = resolve(analysis, ddl.targets[0], Verb::Ddl)?;
    if context.catalog.config.schemas[&own.table.schema].tables.contains_key(&own.table.name.to_lowercase()) {
        return Err(SqlError::unsupported("a view with the name of a configured table", "choose another name").into());
    }
    analysis.references.push(own);
    analysis.unqualified = Some(Vec::new());
    analysis.query(&view.query)?;
    for table in analysis.references[1..].iter().map(|reference| &reference.table) {
        context.require(Verb::Select, &table.schema, &table.name)?;
    }

    let (mut logical, mut names) = (Vec::new(), analysis.unqualified.take().unwrap_or_default());
    names.sort_unstable();
    for token in view.query.span.tokens() {
        logical.extend_from_slice(if token == view.query.span.start { b"" } else { statement.gap_before(token) });
        if names.binary_search(&token).is_ok() {
            logical.extend([&quote::qualified(&[context.schema.unwrap_or_default()], charset)[..], b"."].concat());
        }
        logical.extend_from_slice(statement.bytes(Span::of(token)));
    }
    let mut physical = analysis.edits.apply(view.query.span);
    if !view.columns.is_empty() {
        let head = [b"WITH named ", statement.bytes(view.columns), b" AS ("].concat();
        logical = [&head, &logical[..], b") SELECT * FROM named"].concat();
        physical = Template::joined([Template::of([head.into()]), physical.inside("{}) SELECT * FROM named")], "");
    }
    let query = charset
        .decode(&logical)
        .ok_or_else(|| SqlError::unsupported("a view with binary text", "write it as x'..'"))?;
    let mark = View::new(query.into_owned(), &statement.dialect).mark();

    let head = match (view.replaces, ddl.conditional) {
        (true, _) => "CREATE OR REPLACE VIEW ",
        (_, true) => "CREATE VIEW IF NOT EXISTS ",
        _ => "CREATE VIEW ",
    };
    let mut sql = Template::of([head.into(), Piece::Table(0), " AS SELECT * FROM (".into()]);
    sql.append(&physical).push(format!(") AS model WHERE LENGTH('{mark}') = 0").into_bytes());
    Ok(DdlStep { routing: Routing::of(analysis.references.clone()), sql, guards: Guards::default() })
}
