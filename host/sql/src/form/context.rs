//! Classifies a `?` by the tokens around it, in one pass over the statement.

use crate::{Kind, Role, Statement};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Clause {
    /// Of an UPDATE, or of an INSERT's SET or ON DUPLICATE KEY UPDATE.
    Assignments,
    /// An INSERT's VALUES.
    Rows,
    Other,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Parenthesis {
    /// An IN list, a row, or a grouping.
    List,
    If,
    /// One of [`NUMERIC_FUNCTIONS`].
    NumericCall,
    JsonCall,
    Call,
}

/// They return a DECIMAL argument's value without converting it to text.
const NUMERIC_FUNCTIONS: [&str; 8] = ["ABS", "COALESCE", "GREATEST", "IFNULL", "LEAST", "NULLIF", "ROUND", "TRUNCATE"];

pub(super) struct ExpressionContext<'a> {
    statement: &'a Statement<'a>,
    /// The clause of the outermost statement.
    clause: Clause,
    open_parentheses: Vec<Parenthesis>,
}

fn is_comparison(kind: Kind) -> bool {
    use Kind::{Equal, Greater, GreaterOrEqual, Less, LessOrEqual, NotEqual, NullSafeEqual};
    matches!(kind, Equal | NotEqual | NullSafeEqual | Less | LessOrEqual | Greater | GreaterOrEqual)
}

impl<'a> ExpressionContext<'a> {
    pub fn new(statement: &'a Statement<'a>) -> Self {
        Self { statement, clause: Clause::Other, open_parentheses: Vec::new() }
    }

    fn is_any(&self, token: u32, words: &[&str]) -> bool {
        words.iter().any(|word| self.statement.is(token, word))
    }

    /// Call it for each token in turn.
    pub fn advance(&mut self, token: u32) {
        let Some(previous) = token.checked_sub(1) else { return };
        match self.statement.kind(token) {
            Kind::Open => {
                let follows_name = matches!(self.statement.kind(previous), Kind::Word | Kind::QuotedName);
                self.open_parentheses.push(
                    if !follows_name || self.is_any(previous, &["IN", "VALUES", "VALUE", "ROW"]) {
                        Parenthesis::List
                    } else if self.statement.is(previous, "IF") {
                        Parenthesis::If
                    } else if self.is_any(previous, &NUMERIC_FUNCTIONS) {
                        Parenthesis::NumericCall
                    } else if self
                        .statement
                        .token(previous)
                        .get(..5)
                        .is_some_and(|it| it.eq_ignore_ascii_case(b"JSON_"))
                    {
                        Parenthesis::JsonCall
                    } else {
                        Parenthesis::Call
                    },
                );
            }
            Kind::Close => _ = self.open_parentheses.pop(),
            Kind::Word if self.open_parentheses.is_empty() && self.is_write() => {
                if self.is_any(token, &["SET", "UPDATE"]) {
                    self.clause = Clause::Assignments;
                } else if self.is_any(token, &["WHERE", "ORDER", "SELECT", "RETURNING"]) {
                    self.clause = Clause::Other;
                } else if self.clause == Clause::Other && self.is_any(token, &["VALUES", "VALUE"]) {
                    self.clause =
                        if self.statement.kind(token + 1) == Kind::Open { Clause::Rows } else { Clause::Other };
                }
            }
            _ => {}
        }
    }

    fn is_write(&self) -> bool {
        self.is_any(0, &["INSERT", "REPLACE", "UPDATE"])
    }

    /// Whether a number computed here goes into a column or a JSON document, and so is never printed at its type's scale.
    fn is_stored_as_number(&self) -> bool {
        let mut calls = self.open_parentheses.iter().rev();
        match calls.find(|it| matches!(it, Parenthesis::JsonCall | Parenthesis::Call)) {
            Some(call) => *call == Parenthesis::JsonCall,
            None => self.is_write(),
        }
    }

    fn is_operator(&self, token: u32) -> bool {
        matches!(self.statement.kind(token), Kind::Plus | Kind::Minus | Kind::Star | Kind::Slash | Kind::Operator)
            || self.is_any(token, &["DIV", "MOD"])
    }

    /// `token` is the `?` that was last passed to [`Self::advance`].
    pub fn get_role(&self, token: u32) -> Role {
        let get_kind = |token| self.statement.kind(token);
        let Some(mut previous) = token.checked_sub(1) else { return Role::Value };
        let (mut next, mut parentheses) = (token + 1, &self.open_parentheses[..]);
        // The parentheses of `a * (?)` only group. Those of `VALUES (?), (?)` and `IN (?)` do not.
        while let [outer @ .., Parenthesis::List] = parentheses
            && (get_kind(previous), get_kind(next)) == (Kind::Open, Kind::Close)
            && !matches!(get_kind(previous - 1), Kind::Word | Kind::Comma)
        {
            (previous, next, parentheses) = (previous - 1, next + 1, outer);
        }
        let (before, after) = (get_kind(previous), get_kind(next));
        let is_element = matches!((before, after), (Kind::Open | Kind::Comma, Kind::Close | Kind::Comma));
        let enclosing = parentheses.last().copied().filter(|_| is_element);
        let is_stored = match self.clause {
            Clause::Assignments => parentheses.is_empty() && before == Kind::Equal && !is_comparison(after),
            Clause::Rows => is_element && parentheses == [Parenthesis::List],
            Clause::Other => false,
        };
        // EXTRACT(unit FROM ?) reads the value in its own type.
        let is_extracted =
            self.statement.is(previous, "FROM") && previous >= 3 && self.statement.is(previous - 3, "EXTRACT");
        let is_compared = enclosing == Some(Parenthesis::List)
            || is_comparison(before)
            || is_comparison(after)
            || self.is_any(previous, &["BETWEEN", "AND"]);
        if self.is_operator(previous) || self.is_operator(next) {
            if self.is_stored_as_number() { Role::Branch } else { Role::Arithmetic }
        } else if is_stored || is_extracted {
            Role::Stored
        } else if is_compared {
            Role::Compared
        } else if self.is_any(previous, &["THEN", "ELSE"])
            || (enclosing == Some(Parenthesis::If) && before == Kind::Comma)
            || (enclosing == Some(Parenthesis::NumericCall) && self.is_stored_as_number())
        {
            Role::Branch
        } else {
            Role::Value
        }
    }
}
