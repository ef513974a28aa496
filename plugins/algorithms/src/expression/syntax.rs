//! A parsed rule, and what it tells about the columns that it reads.

use super::datum::Datum;
use super::functions::Function;

pub enum Node {
    Constant(Datum<'static>),
    Text(String),
    Column(usize),
    Variable(usize),
    Call(Function, Vec<Node>),
    Binary(Operator, Box<[Node; 2]>),
    /// A condition, and what follows if it holds and if not. Also stands for `&&`, `||` and `!`.
    Choice(Box<[Node; 3]>),
}

pub enum Statement {
    Assign(usize, Node),
    If(Node, Vec<Statement>, Vec<Statement>),
    Return(Node),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    IntDivide,
    Remainder,
    And,
    Or,
    Xor,
    ShiftLeft,
    ShiftRight,
    ShiftRightUnsigned,
    Equal,
    Unequal,
    Less,
    AtMost,
    Greater,
    AtLeast,
}

pub struct Rule {
    pub statements: Vec<Statement>,
    pub variables: usize,
    pub traits: Traits,
}

#[derive(Default)]
pub struct Traits {
    /// By key column.
    pub columns: Vec<Usage>,
    pub numbers: Vec<i64>,
    /// It compares, or takes a remainder, a mask or a part of something, so it may have few results.
    pub wraps: bool,
    pub reads_hours: bool,
    pub reads_hexadecimal: bool,
}

#[derive(Clone, Default)]
pub struct Usage {
    pub mentions: usize,
    /// For each mention that is at once divided by a constant, that constant.
    pub divisors: Vec<i64>,
    /// The step and the highest count that placeholders declare.
    pub declared: Vec<(i64, i64)>,
    pub is_date: bool,
    pub is_text: bool,
}

impl Rule {
    pub fn reads(&self, column: usize) -> bool {
        self.traits.columns[column].mentions > 0
    }
}

impl Usage {
    /// The rule's result stays the same on runs of this many integers. Zero if it does not read the column.
    pub fn run_length(&self) -> i64 {
        if self.divisors.len() < self.mentions { 1 } else { self.divisors.iter().copied().fold(0, common_divisor) }
    }
}

pub fn common_divisor(left: i64, right: i64) -> i64 {
    if right == 0 { left } else { common_divisor(right, left.wrapping_rem(right)) }
}
