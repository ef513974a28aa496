//! An input that the shards aggregate first.
//!
//! They group by every column that is read outside an aggregate, byte for byte. Their groups are then never wider
//! than the statement's, which keeps its own GROUP BY, HAVING, ROLLUP and windows, and only adds up the parts.

use std::collections::{BTreeMap, BTreeSet};

use shardcat_catalog::ColumnType;
use shardcat_sql::ast::{Call, Expr, ExprKind};
use shardcat_sql::{Block, Kind, Span, quote};

use super::Reach;
use super::input::{Carried, Form, Input, Role, column_name, exact, lock};
use crate::Template;
use crate::analysis::functions::{self, Class};
use crate::analysis::{Analysis, Found};
use crate::select::outputs::Outputs;
use crate::template::Piece;

/// In characters. Servers may group longer strings by their first `max_sort_length` bytes.
const MAX_KEY_LENGTH: u64 = 255;

struct Splitter<'a> {
    analysis: &'a Analysis<'a>,
    references: Vec<usize>,
    aliases: Vec<String>,
    /// The statement's group keys. None for a DISTINCT that has no groups.
    group_keys: Option<Vec<&'a Expr>>,
    /// For each column that is read outside the parts, the one group key that it is always read through, if any.
    keys: BTreeMap<Found, Option<Span>>,
    /// What the shards aggregate, each with its text.
    parts: Vec<(Vec<u8>, Template, Carried)>,
    edits: Vec<(Span, Template)>,
    /// The names of columns that are accounted for.
    seen: BTreeSet<Span>,
    compared_literals: bool,
}

/// None if the block's rows have to travel. Otherwise the statement is edited to read the input.
pub(super) fn input(analysis: &mut Analysis<'_>, block: Block<'_>, reach: Reach) -> Option<Input> {
    let (input, edits, is_reusable) = split(analysis, block, reach)?;
    analysis.reusable &= is_reusable;
    edits.into_iter().for_each(|(span, with)| analysis.edits.replace(span, with));
    block.select.items.iter().for_each(|item| analysis.keep_label(item));
    Some(input)
}

type Replacements = Vec<(Span, Template)>;

fn split<'a>(analysis: &'a Analysis<'a>, block: Block<'a>, reach: Reach) -> Option<(Input, Replacements, bool)> {
    let (statement, select) = (analysis.statement, block.select);
    let scope = &analysis.surveyed().scopes[&select.start];
    let references = scope.sources.iter().map(|source| source.reference).collect::<Option<Vec<_>>>()?;
    let computes = |test: &dyn Fn(&Expr) -> bool| block.computed().any(|expr| expr.any(&test));
    let is_grouped = !select.group_by.keys.is_empty()
        || computes(&|expr| functions::is(Class::Aggregate, statement, expr) && !functions::is_window(expr));
    if !(is_grouped || (select.distinct && !computes(&functions::is_window)))
        || references.is_empty()
        || reach == Reach::Nothing
        || (references.len() > 1 && (reach == Reach::SingleTables || block.locking.is_some()))
        || scope.merges_columns
        || analysis.surveyed().counts_outer_rows
        || computes(&|expr| !functions::is_portable(statement, expr) || matches!(expr.kind, ExprKind::Star(_)))
        || !block.conditions().iter().all(|condition| analysis.depends_only_on(condition, &references))
        || !analysis.may_be_together(scope)
    {
        return None;
    }
    let mut outputs = Outputs::new(analysis, select, scope);
    outputs.spend_steps(estimate_steps(analysis, block)).ok()?;
    let group_keys = select.group_by.keys.iter().map(|key| outputs.resolve(&key.expr, false).ok()?.expr);
    let aliases = select.items.iter().filter_map(|item| Some(statement.name(item.alias?).to_lowercase()));
    let mut splitter = Splitter {
        analysis,
        references,
        aliases: aliases.collect(),
        group_keys: is_grouped.then_some(group_keys.collect::<Option<_>>()?),
        keys: BTreeMap::new(),
        parts: Vec::new(),
        edits: Vec::new(),
        seen: BTreeSet::new(),
        compared_literals: outputs.used_literal,
    };
    splitter.visit_block(block)?;
    let padded = scope.sources.iter().filter(|source| source.nullable).filter_map(|source| source.reference);
    let input = splitter.input(block, &padded.collect::<Vec<_>>())?;
    Some((input, splitter.edits, !splitter.compared_literals))
}

/// Each expression is compared with each group key and each earlier aggregate, and each column name is checked once.
fn estimate_steps(analysis: &Analysis<'_>, block: Block<'_>) -> usize {
    let tokens = || block.computed().flat_map(|expr| expr.span.tokens());
    let call_count = tokens().filter(|&token| analysis.statement.kind(token) == Kind::Open).count();
    tokens().count().saturating_mul(block.select.group_by.keys.len() + call_count) + analysis.surveyed().uses.len()
}

impl<'a> Splitter<'a> {
    fn visit_block(&mut self, block: Block<'a>) -> Option<()> {
        let select = block.select;
        let keys = select.group_by.keys.iter().map(|key| &key.expr);
        for expr in select.items.iter().map(|item| &item.expr).chain(keys).chain(&select.windows) {
            self.visit(expr, false)?;
        }
        select.having.iter().try_for_each(|having| self.visit(having, true))?;
        for key in block.order() {
            self.visit(&key.expr, matches!(key.expr.kind, ExprKind::Column(_)))?;
        }
        // Whatever else reads these tables is a correlated subquery.
        let moved = Span::new(select.from_span.start, select.group_by.span.start);
        let is_ours = |found: &Found| self.references.contains(&found.reference);
        let mut others = self.analysis.surveyed().uses.iter();
        let escapes = others.any(|(span, name)| {
            let is_read = name.surely.as_ref().map_or_else(|| name.perhaps.iter().any(is_ours), is_ours);
            is_read && !moved.contains(*span) && !self.seen.contains(span)
        });
        (!escapes).then_some(())
    }

    fn own_column(&self, expr: &Expr) -> Option<Found> {
        self.analysis.surveyed_column(expr).filter(|found| self.references.contains(&found.reference))
    }

    /// With `prefers_alias`, a name that is both an alias and a column is not the column, unless it is a group key.
    fn visit(&mut self, expr: &'a Expr, prefers_alias: bool) -> Option<()> {
        let statement = self.analysis.statement;
        if let Some(key) = self.group_key_like(expr) {
            let columns = self.columns_in(key);
            let is_function = columns.len() == 1
                && self.own_column(key).is_none()
                && self.analysis.depends_only_on(key, &self.references);
            return self.read_all(expr, is_function.then_some(key.span));
        }
        match &expr.kind {
            ExprKind::Call(call)
                if functions::is(Class::Aggregate, statement, expr)
                    && !call.windowed
                    && !statement.is(call.name, "GROUPING") =>
            {
                return self.aggregate(expr, call);
            }
            ExprKind::Column(name) if self.own_column(expr).is_some() => {
                if prefers_alias
                    && name.table.is_none()
                    && self.aliases.contains(&statement.name(name.column).to_lowercase())
                {
                    self.seen.insert(expr.span);
                    return Some(());
                }
                // A server may know from a unique key that it has one value in a group, and a stand-in has none.
                return self.group_keys.is_none().then(|| self.read_all(expr, None))?;
            }
            _ => {}
        }
        expr.children().iter().try_for_each(|child| self.visit(child, prefers_alias))
    }

    fn group_key_like(&mut self, expr: &Expr) -> Option<&'a Expr> {
        let (statement, column, span) = (self.analysis.statement, self.own_column(expr), expr.bare().span);
        let is_same = |key: &&Expr| match column {
            Some(_) => self.own_column(key) == column,
            None => statement.bytes(key.bare().span) == statement.bytes(span),
        };
        let key = self.group_keys.iter().flatten().copied().find(is_same)?;
        self.compared_literals |= key.bare().span != span && self.has_literals(span);
        Some(key).filter(|key| !key.any(&|inner| functions::spans_rows(statement, inner)))
    }

    fn has_literals(&self, span: Span) -> bool {
        span.tokens().any(|token| self.analysis.statement.kind(token).is_literal())
    }

    fn columns_in(&self, expr: &Expr) -> BTreeSet<Found> {
        let names = self.analysis.surveyed().uses.range(Span::before(expr.span.start)..Span::before(expr.span.end));
        names.filter_map(|(_, name)| name.surely).collect()
    }

    /// Makes keys of the columns in an expression that the gathering server computes.
    fn read_all(&mut self, expr: &Expr, through: Option<Span>) -> Option<()> {
        if let (ExprKind::Column(name), Some(found)) = (&expr.kind, self.own_column(expr)) {
            let known = self.keys.entry(found).or_insert(through);
            *known = known.filter(|known| Some(*known) == through);
            self.seen.insert(expr.span);
            self.edits.extend(name.table.map(|table| (table.span(), Template::of([self.alias().into()]))));
        }
        expr.children().iter().try_for_each(|child| self.read_all(child, through))
    }

    fn alias(&self) -> Vec<u8> {
        let first = &self.analysis.surveyed().tables[self.references[0]];
        quote::qualified(&[&first.name], self.analysis.statement.dialect.charset)
    }

    fn aggregate(&mut self, expr: &Expr, call: &Call) -> Option<()> {
        let (analysis, statement) = (self.analysis, self.analysis.statement);
        call.arguments.iter().all(|argument| analysis.depends_only_on(argument, &self.references)).then_some(())?;
        let name = functions::name(statement, call);
        let inside = Template::of([Piece::Source(call.inside)]);
        let rest = match (name.as_str(), &call.arguments[..]) {
            ("MIN" | "MAX", [argument]) => match self.own_column(argument).and_then(|found| self.extreme(&name, found))
            {
                Some(part) => format!("{name}({part})"),
                None => return self.read_all(expr, None),
            },
            // Repeats do not change these.
            _ if call.distinct => return self.read_all(expr, None),
            // The inner cast gives it a count's precision, which the types of expressions around it follow.
            ("COUNT", _) => format!(
                "CAST(CAST(COALESCE(SUM({}), 0) AS DECIMAL(20)) AS SIGNED)",
                self.total(Role::Count, call, &inside)
            ),
            ("SUM" | "AVG", [argument]) if analysis.sums_exactly(call, |expr| self.own_column(expr)) => {
                let sum = self.total(Role::Sum { is_computed: self.own_column(argument).is_none() }, call, &inside);
                match name.as_str() {
                    "SUM" => format!("SUM({sum})"),
                    _ => format!("(SUM({sum}) / NULLIF(SUM({}), 0))", self.total(Role::Count, call, &inside)),
                }
            }
            _ => return None,
        };
        let names = analysis.surveyed().uses.range(Span::before(expr.span.start)..Span::before(expr.span.end));
        self.seen.extend(names.map(|(span, _)| span));
        self.edits.push((expr.span, Template::of([" ".into(), rest.as_str().into()])));
        Some(())
    }

    fn total(&mut self, role: Role, call: &Call, inside: &Template) -> String {
        let pattern = if role == Role::Count { "COUNT({})" } else { "SUM({})" };
        let text = [pattern.as_bytes(), self.analysis.statement.bytes(call.inside)].concat();
        self.compared_literals |= self.has_literals(call.inside) && self.parts.iter().any(|(known, ..)| *known == text);
        let carried = Carried { name: String::new(), role, is_padded: true, table_alias: String::new(), origin: None };
        self.part(text, inside.inside(pattern), carried)
    }

    fn extreme(&mut self, function: &str, found: Found) -> Option<String> {
        let (column, name) = (self.analysis.definition_of(found), column_name(self.analysis, found));
        let (value, pattern) = (Template::of([name.clone().into()]), format!("{function}({{}})"));
        let sql = match column.kind {
            ColumnType::Enum | ColumnType::Set | ColumnType::Bit | ColumnType::Json | ColumnType::Other => return None,
            ColumnType::Timestamp { .. } => exact(column, &value).inside(&pattern),
            _ => exact(column, &value.inside(&pattern)),
        };
        let carried = Carried { is_padded: true, ..Carried::of(self.analysis, found, Role::Sample) };
        Some(self.part([function.as_bytes(), &name].concat(), sql, carried))
    }

    /// The name of the column that holds it.
    fn part(&mut self, text: Vec<u8>, sql: Template, carried: Carried) -> String {
        let position = self.parts.iter().position(|(known, ..)| *known == text).unwrap_or(self.parts.len());
        let name = format!("_shardcat_{position}");
        if position == self.parts.len() {
            self.parts.push((text, sql, Carried { name: name.clone(), ..carried }));
        }
        name
    }

    fn input(&mut self, block: Block<'_>, padded: &[usize]) -> Option<Input> {
        let (analysis, select) = (self.analysis, block.select);
        let (mut selected, mut columns, mut grouping) = (Vec::new(), Vec::<Carried>::new(), Vec::new());
        for (&found, &through) in &self.keys {
            let column = analysis.definition_of(found);
            let is_groupable = match column.kind {
                ColumnType::Text { length, .. } | ColumnType::Binary { length, .. } => length <= MAX_KEY_LENGTH,
                _ => !matches!(column.kind, ColumnType::Json | ColumnType::Other) && !column.has_empty_set_member(),
            };
            let is_new = !columns.iter().any(|known| known.name.to_lowercase() == column.name.to_lowercase());
            (is_groupable && is_new).then_some(())?;
            let value = exact(column, &Template::of([column_name(analysis, found).into()]));
            // Any one value of the column gives the key again.
            let key = through.map(|key| Template::of([Piece::Source(key)]).inside("{}, CAST({} AS BINARY)"));
            let role = if key.is_some() { Role::Sample } else { Role::Copy };
            selected.push(if key.is_some() { value.inside("MIN({})") } else { value.clone() });
            grouping.push(key.unwrap_or(value));
            columns
                .push(Carried { is_padded: padded.contains(&found.reference), ..Carried::of(analysis, found, role) });
        }
        self.total_of_rows();
        let having = self.having_for_shards(block);
        for (_, sql, carried) in std::mem::take(&mut self.parts) {
            selected.push(sql);
            columns.push(carried);
        }

        let mut head = Template::of([Piece::Gap(0), "SELECT ".into()]);
        head.push_list(selected).push(" ").push(Piece::Source(select.from_span)).push(" WHERE (");
        head.push(select.filter.as_ref().map_or("TRUE".into(), |filter| Piece::Source(filter.span))).push(")");
        let tail = match grouping.is_empty() {
            true => Template::of([" HAVING COUNT(*) > 0".into()]),
            false => {
                let mut tail = Template::joined(grouping, ", ").inside(" GROUP BY {}");
                if !having.is_empty() {
                    let terms = having.iter().map(|&span| Template::of([Piece::Source(span)]));
                    tail.append(&Template::joined(terms, " AND ").inside(" HAVING {}"));
                }
                tail.inside("{} ORDER BY NULL")
            }
        };
        let from = Template::of(["FROM ".into(), Piece::Table(self.references[0]), " AS ".into(), self.alias().into()]);
        self.edits.push((Span::new(select.from_span.start, select.group_by.span.start), from));
        let mentions = || self.references.iter().map(|&reference| &analysis.surveyed().tables[reference]);
        let alias = mentions().next()?.name.clone();
        Some(Input {
            references: self.references.clone(),
            columns,
            form: Form::Groups,
            keys: Vec::new(),
            is_filtered: select.filter.is_some() || !having.is_empty(),
            is_selective: mentions().any(|mention| mention.is_selective),
            head,
            tail,
            lock: lock(analysis, block, &alias),
            alias,
        })
    }

    /// The terms of HAVING that a shard can apply, because it has whole groups and the term can raise no warning.
    fn having_for_shards(&self, block: Block<'_>) -> Vec<Span> {
        let (analysis, statement) = (self.analysis, self.analysis.statement);
        let kind = |expr: &Expr| self.own_column(expr).map(|found| &analysis.definition_of(found).kind);
        let keys = self.group_keys.iter().flatten().map(|key| {
            self.own_column(key).filter(|_| matches!(kind(key), Some(ColumnType::Integer { .. } | ColumnType::Date)))
        });
        let has_whole_groups = keys.collect::<Option<Vec<_>>>().is_some_and(|keys| {
            self.keys.keys().all(|column| keys.contains(column))
                && matches!(self.references[..], [only] if analysis.holds_key(only, &keys))
        });
        let is_number =
            |expr: &Expr| matches!(kind(expr), Some(ColumnType::Integer { .. } | ColumnType::Decimal { .. }));
        let is_total = |expr: &Expr| match &expr.kind {
            ExprKind::Call(call) if !call.windowed && statement.bytes(call.inside) == b"*" => true,
            ExprKind::Call(call) if !call.windowed && !call.distinct => {
                ["COUNT", "SUM", "MIN", "MAX"].iter().any(|name| statement.is(call.name, name))
                    && matches!(&call.arguments[..], [column] if is_number(column))
            }
            _ => false,
        };
        let applies = |term: &&Expr| {
            matches!(&term.kind, ExprKind::Compare(_, sides)
                if is_total(&sides[0]) && matches!(sides[1].kind, ExprKind::Literal)
                    && statement.kind(sides[1].span.start) == Kind::Integer)
        };
        let having = block.select.having.iter().filter(|_| has_whole_groups && !block.select.rollup);
        having.flat_map(Expr::conjuncts).filter(applies).map(|term| term.span).collect()
    }

    /// A stand-in needs a column even if the statement reads none.
    fn total_of_rows(&mut self) {
        if self.keys.is_empty() && self.parts.is_empty() {
            let carried = Carried {
                name: String::new(),
                role: Role::Count,
                is_padded: true,
                table_alias: String::new(),
                origin: None,
            };
            self.part(Vec::new(), Template::of(["COUNT(*)".into()]), carried);
        }
    }
}
