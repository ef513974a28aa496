//! The tree of a statement. A `u32` is the position of a token.
//!
//! It has the structure that routing needs: every table, subquery, column, variable and call is in it, and so are the
//! AND, OR and comparisons of a condition. Other operators are only [`ExprKind::Other`] around their operands.

use crate::{Kind, Span};

#[derive(Debug)]
pub enum Command {
    Empty,
    Query(Box<Query>),
    Insert(Box<Insert>),
    /// UPDATE or DELETE.
    Change(Box<Change>),
    Do(Vec<Expr>),
    Call {
        procedure: TableName,
        arguments: Vec<Expr>,
    },
    /// The statement to explain starts at this token.
    Explain(u32),
    Ddl(Ddl),
    CreateDatabase {
        name: u32,
        if_not_exists: bool,
    },
    Show(Show),
    Set(Vec<SetItem>),
    /// `SET [SESSION] TRANSACTION`. Without a scope it applies to the next transaction only.
    SetTransaction {
        scope: Scope,
    },
    Use(u32),
    Transaction(TransactionControl),
    Load(Box<Load>),
    /// LOCK TABLES, or with none UNLOCK TABLES.
    Lock(Vec<TableLock>),
    /// A statement that the proxy knows only by its first words.
    Other(Span),
}

#[derive(Debug)]
pub struct Expr {
    pub span: Span,
    pub kind: ExprKind,
}

#[derive(Debug)]
pub enum ExprKind {
    /// With its sign or introducer. See [`Statement::literal`](crate::Statement::literal).
    Literal,
    Default,
    Column(ColumnName),
    /// `*` or `table.*`.
    Star(Option<TableName>),
    UserVariable,
    SystemVariable,
    /// `@name := value`. The variable is the first token.
    Assignment(Box<Expr>),
    /// `NEXT VALUE FOR name`.
    NextValue(TableName),
    And(Vec<Expr>),
    Or(Vec<Expr>),
    Compare(Kind, Box<[Expr; 2]>),
    /// The tested value, then the list or the subquery.
    In(Vec<Expr>),
    /// The tested value and both ends.
    Between(Box<[Expr; 3]>),
    /// One expression in parentheses, or a row of several.
    Parenthesized(Vec<Expr>),
    Call(Box<Call>),
    Subquery(Box<Query>),
    Other(Vec<Expr>),
}

#[derive(Debug)]
pub struct Call {
    pub schema: Option<u32>,
    pub name: u32,
    pub distinct: bool,
    /// What is between the parentheses.
    pub inside: Span,
    pub arguments: Vec<Expr>,
    /// Has an OVER clause, whose expressions are among the arguments.
    pub windowed: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct ColumnName {
    pub table: Option<TableName>,
    pub column: u32,
}

#[derive(Clone, Copy, Debug)]
pub struct TableName {
    pub schema: Option<u32>,
    pub table: u32,
}

#[derive(Debug)]
pub struct Query {
    pub span: Span,
    pub recursive: bool,
    pub ctes: Vec<Cte>,
    pub body: Body,
    pub order_by: OrderBy,
    pub limit: Option<Limit>,
    /// `FOR UPDATE` and the like.
    pub locking: bool,
    pub locking_span: Span,
    pub into: Option<Into>,
}

#[derive(Debug)]
pub struct Cte {
    /// From its name to the end of its query.
    pub span: Span,
    pub name: u32,
    pub query: Query,
}

#[derive(Debug)]
pub enum Body {
    Select(Box<Select>),
    Nested(Box<Query>),
    /// The operands of UNION, INTERSECT and EXCEPT.
    Compound(Vec<Body>),
    Values(Vec<Expr>),
}

#[derive(Debug)]
pub struct Select {
    /// The keyword SELECT.
    pub start: u32,
    pub distinct: bool,
    pub calc_found_rows: bool,
    pub items: Vec<Item>,
    pub from: Vec<Source>,
    /// From the keyword FROM to the last source.
    pub from_span: Span,
    pub filter: Option<Expr>,
    pub group_by: OrderBy,
    pub rollup: bool,
    pub having: Option<Expr>,
    pub windows: Vec<Expr>,
    pub into: Option<Into>,
}

#[derive(Debug)]
pub struct Item {
    pub expr: Expr,
    pub alias: Option<u32>,
}

/// ORDER BY or GROUP BY. Without the clause, `span` is the gap where it would be.
#[derive(Debug)]
pub struct OrderBy {
    pub span: Span,
    pub keys: Vec<OrderKey>,
}

#[derive(Debug)]
pub struct OrderKey {
    pub expr: Expr,
    pub descending: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Limit {
    pub span: Span,
    /// The clause is only a count and an offset, without WITH TIES or ROWS EXAMINED.
    pub plain: bool,
    pub count: Option<u32>,
    pub offset: Option<u32>,
}

#[derive(Clone, Debug)]
pub enum Into {
    Variables(Span),
    File,
}

#[derive(Debug)]
pub enum Source {
    Table(TableSource),
    Derived {
        query: Box<Query>,
        alias: Option<u32>,
    },
    /// JSON_TABLE.
    Function {
        call: Expr,
        alias: Option<u32>,
    },
    Join(Box<Join>),
    List(Vec<Source>),
}

#[derive(Clone, Copy, Debug)]
pub struct TableSource {
    pub name: TableName,
    pub alias: Option<u32>,
    /// An alias would go before this token.
    pub alias_position: u32,
    /// The token after its alias and index hints.
    pub end: u32,
}

#[derive(Debug)]
pub struct Join {
    pub kind: JoinKind,
    pub left: Source,
    pub right: Source,
    pub condition: JoinCondition,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JoinKind {
    Inner,
    Left,
    Right,
}

#[derive(Debug)]
pub enum JoinCondition {
    None,
    On(Expr),
    Using(Vec<u32>),
    Natural,
}

#[derive(Debug)]
pub struct Assignment {
    pub column: ColumnName,
    pub value: Expr,
}

#[derive(Debug)]
pub struct Insert {
    pub replace: bool,
    pub ignore: bool,
    pub table: TableSource,
    /// The column list with its parentheses, or the gap where it would be.
    pub columns_span: Span,
    pub columns: Vec<ColumnName>,
    pub rows: InsertRows,
    /// ON DUPLICATE KEY UPDATE.
    pub updates: Vec<Assignment>,
    pub returning: Vec<Item>,
}

#[derive(Debug)]
pub enum InsertRows {
    Values(Values),
    Set(Vec<Assignment>),
    Query(Box<Query>),
}

/// Kept flat, because a statement may have millions of values.
#[derive(Debug, Default)]
pub struct Values {
    pub rows: Vec<ValuesRow>,
    pub cells: Vec<Span>,
    /// The cells that are more than one literal token.
    pub expressions: Vec<Expr>,
}

#[derive(Clone, Copy, Debug)]
pub struct ValuesRow {
    /// With its parentheses.
    pub span: Span,
    /// Positions in [`Values::cells`].
    pub first_cell: u32,
    pub width: u32,
}

#[derive(Debug)]
pub struct Change {
    pub action: Action,
    pub ignore: bool,
    pub sources: Vec<Source>,
    pub sources_span: Span,
    pub filter: Option<Expr>,
    pub order_by: OrderBy,
    pub limit: Option<Limit>,
    pub returning: Vec<Item>,
}

#[derive(Debug)]
pub enum Action {
    Update(Vec<Assignment>),
    /// The tables named before FROM or USING. None for the single-table form, which takes no alias.
    Delete(Option<Vec<TableName>>),
}

#[derive(Debug)]
pub struct Ddl {
    pub kind: DdlKind,
    /// IF EXISTS or IF NOT EXISTS.
    pub conditional: bool,
    /// Several only for DROP and RENAME.
    pub targets: Vec<TableName>,
    pub related: Vec<(Relation, TableName)>,
    /// Columns that an ALTER drops, renames or redefines.
    pub altered_columns: Vec<AlteredColumn>,
    /// The columns of each unique key that is added to an existing table. An expression is given by its parenthesis.
    pub new_unique_keys: Vec<Vec<u32>>,
    /// One for each [`Relation::References`], in order.
    pub foreign_keys: Vec<ForeignKey>,
    /// The ADD parts of an ALTER.
    pub additions: Vec<Span>,
    /// `CONVERT TO CHARACTER SET`.
    pub converts_text: bool,
    pub engine: Option<u32>,
    /// Of CREATE TABLE ... SELECT: where the definition ends, and the query.
    pub query: Option<(u32, Box<Query>)>,
    /// It says TEMPORARY.
    pub temporary: bool,
    pub view: Option<Box<View>>,
}

/// CREATE VIEW or ALTER VIEW.
#[derive(Debug)]
pub struct View {
    pub replaces: bool,
    /// The list of names, with its parentheses.
    pub columns: Span,
    pub query: Query,
}

#[derive(Debug)]
pub struct TableLock {
    pub name: TableName,
    pub writes: bool,
}

/// LOAD DATA LOCAL.
#[derive(Debug)]
pub struct Load {
    pub file: u32,
    pub replace: bool,
    pub table: TableName,
    pub charset: Option<u32>,
    pub format: crate::records::Format,
    /// The FIELDS and LINES clauses.
    pub format_span: Span,
    pub ignored_lines: u64,
    /// Columns and user variables.
    pub fields: Vec<u32>,
    pub assignments: Vec<Assignment>,
    /// The list of fields and the SET clause.
    pub tail: Span,
}

#[derive(Debug)]
pub struct ForeignKey {
    /// Each column, with the one that it refers to.
    pub columns: Vec<(u32, u32)>,
    /// A rule sets the columns to NULL or to their defaults.
    pub clears: bool,
    pub cascades_updates: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DdlKind {
    Create,
    Alter,
    Drop,
    Truncate,
    Rename,
    /// ANALYZE, CHECK and OPTIMIZE TABLE.
    Maintain,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Relation {
    Like,
    References,
    NewName,
}

#[derive(Debug)]
pub struct AlteredColumn {
    pub name: u32,
    /// Its new type and attributes, if it keeps its name.
    pub definition: Option<Span>,
}

#[derive(Debug)]
pub enum Show {
    Databases(ShowFilter),
    Tables {
        full: bool,
        schema: Option<u32>,
        filter: ShowFilter,
    },
    TableStatus {
        schema: Option<u32>,
        filter: ShowFilter,
    },
    /// COLUMNS, INDEX, CREATE TABLE or DESCRIBE. `span` covers the name, with any `FROM schema` after it.
    OfTable {
        name: TableName,
        span: Span,
        create: bool,
        filter: ShowFilter,
    },
    Diagnostics {
        errors_only: bool,
        count_only: bool,
        limit: Option<Limit>,
    },
    CreateDatabase(u32),
    Grants,
    Triggers {
        schema: Option<u32>,
        filter: ShowFilter,
    },
    /// Events and routines, of which a logical schema has none.
    Programs {
        events: bool,
    },
    /// Facts about the server that name no table, such as its variables or collations.
    Server(ShowFilter),
}

#[derive(Debug)]
pub enum ShowFilter {
    None,
    Like(u32),
    Where(Expr),
}

#[derive(Debug)]
pub enum SetItem {
    User {
        variable: u32,
        value: Expr,
    },
    /// `target` covers the name and its scope.
    System {
        scope: Scope,
        name: String,
        target: Span,
        value: Expr,
    },
    /// NAMES or CHARACTER SET.
    Charset,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Session,
    Global,
    /// `SET @@name` and `SET TRANSACTION`, which for a transaction's characteristics mean the next one only.
    Unstated,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TransactionControl {
    Begin { read_only: Option<bool>, snapshot: bool },
    End { commit: bool, chain: bool, release: bool },
    Savepoint(String),
    RollbackTo(String),
    Release(String),
}

impl TableName {
    pub fn span(self) -> Span {
        Span::new(self.schema.unwrap_or(self.table), self.table + 1)
    }
}

impl Expr {
    /// The expression inside any redundant parentheses.
    pub fn bare(&self) -> &Self {
        match &self.kind {
            ExprKind::Parenthesized(items) if items.len() == 1 => items[0].bare(),
            _ => self,
        }
    }

    /// The operands. Those of a subquery belong to its own scope, and are not among them.
    pub fn children(&self) -> &[Self] {
        match &self.kind {
            ExprKind::And(items)
            | ExprKind::Or(items)
            | ExprKind::In(items)
            | ExprKind::Parenthesized(items)
            | ExprKind::Other(items) => items,
            ExprKind::Compare(_, sides) => &sides[..],
            ExprKind::Between(parts) => &parts[..],
            ExprKind::Call(call) => &call.arguments,
            ExprKind::Assignment(value) => std::slice::from_ref(value),
            _ => &[],
        }
    }

    /// Whether this expression or an operand at any depth passes `test`.
    pub fn any(&self, test: &impl Fn(&Self) -> bool) -> bool {
        test(self) || self.children().iter().any(|child| child.any(test))
    }

    /// The terms of a condition that must all hold.
    pub fn conjuncts(&self) -> Vec<&Self> {
        match &self.bare().kind {
            ExprKind::And(terms) => terms.iter().flat_map(Self::conjuncts).collect(),
            _ => vec![self.bare()],
        }
    }
}

impl Item {
    pub fn end(&self) -> u32 {
        self.alias.map_or(self.expr.span.end, |alias| alias + 1)
    }
}
