//! Parses the part of Groovy that TDDL rules are written in.

use shardcat_sdk::Result;

use super::datum::Datum;
use super::functions::{DatePart, Function};
use super::lexer::{Token, tokens};
use super::syntax::{Node, Operator, Rule, Statement, Traits, Usage};

/// Bounds the recursion of the parser and of the evaluator.
const MOST_NESTING: usize = 100;

/// From the loosest to the tightest.
const LEVELS: [&[(&str, Operator)]; 8] = {
    use Operator::*;
    [
        &[("|", Or)],
        &[("^", Xor)],
        &[("&", And)],
        &[("==", Equal), ("!=", Unequal)],
        &[("<", Less), ("<=", AtMost), (">", Greater), (">=", AtLeast)],
        &[("<<", ShiftLeft), (">>", ShiftRight), (">>>", ShiftRightUnsigned)],
        &[("+", Add), ("-", Subtract)],
        &[("*", Multiply), ("/", Divide), ("%", Remainder)],
    ]
};

pub fn parse(rule: &str, columns: &[String]) -> Result<Rule> {
    let mut tokens = tokens(rule)?;
    tokens.reverse();
    let traits = Traits { columns: vec![Usage::default(); columns.len()], ..Traits::default() };
    let mut parser = Parser { tokens, columns, variables: Vec::new(), traits, depth: 0 };
    let mut statements = Vec::new();
    while !parser.tokens.is_empty() {
        parser.statement(&mut statements)?;
    }
    Ok(Rule { statements, variables: parser.variables.len(), traits: parser.traits })
}

struct Parser<'a> {
    /// The next one is last.
    tokens: Vec<(Token<'a>, &'a str)>,
    columns: &'a [String],
    variables: Vec<&'a str>,
    traits: Traits,
    depth: usize,
}

fn truth(value: bool) -> Node {
    Node::Constant(Datum::Bool(value))
}

fn choice(condition: Node, yes: Node, no: Node) -> Node {
    Node::Choice(Box::new([condition, yes, no]))
}

impl<'a> Parser<'a> {
    fn peek(&self, ahead: usize) -> Option<&Token<'a>> {
        self.tokens.iter().rev().nth(ahead).map(|(token, _)| token)
    }

    fn is(&self, ahead: usize, wanted: &str) -> bool {
        matches!(self.peek(ahead), Some(Token::Symbol(text) | Token::Word(text)) if *text == wanted)
    }

    fn take(&mut self, wanted: &str) -> bool {
        self.is(0, wanted) && self.tokens.pop().is_some()
    }

    fn expected<T>(&self, what: &str) -> Result<T> {
        Err(match self.tokens.last() {
            Some((_, rest)) => format!("expected {what} at `{rest:.30}`"),
            None => format!("expected {what} at the end"),
        })
    }

    fn expect(&mut self, wanted: &str) -> Result<()> {
        if self.take(wanted) { Ok(()) } else { self.expected(&format!("`{wanted}`")) }
    }

    fn word(&mut self) -> Result<&'a str> {
        let Some(&Token::Word(word)) = self.peek(0) else { return self.expected("a name") };
        self.tokens.pop();
        Ok(word)
    }

    fn deepen(&mut self) -> Result<()> {
        self.depth += 1;
        if self.depth > MOST_NESTING { Err(format!("it nests more than {MOST_NESTING} deep")) } else { Ok(()) }
    }

    fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let depth = self.depth;
        self.deepen()?;
        let parsed = parse(self);
        self.depth = depth;
        parsed
    }

    fn block(&mut self) -> Result<Vec<Statement>> {
        self.nested(|this| {
            let mut statements = Vec::new();
            if !this.take("{") {
                return this.statement(&mut statements).map(|()| statements);
            }
            while !this.take("}") {
                this.statement(&mut statements)?;
            }
            Ok(statements)
        })
    }

    fn statement(&mut self, statements: &mut Vec<Statement>) -> Result<()> {
        if self.take(";") {
            return Ok(());
        }
        statements.push(if self.take("if") {
            self.expect("(")?;
            let condition = self.expression()?;
            self.expect(")")?;
            let yes = self.block()?;
            Statement::If(condition, yes, if self.take("else") { self.block()? } else { Vec::new() })
        } else if self.is(1, "=") || self.is(2, "=") && matches!(self.peek(1), Some(Token::Word(_))) {
            self.assignment()?
        } else {
            // Groovy returns the last expression, and one anywhere else is a slip.
            let returns = self.take("return");
            let result = self.expression()?;
            while self.take(";") {}
            if !returns && !self.tokens.is_empty() {
                return self.expected("an operator");
            }
            Statement::Return(result)
        });
        self.take(";");
        Ok(())
    }

    fn assignment(&mut self) -> Result<Statement> {
        let declared = if self.is(1, "=") { "def" } else { self.word()? };
        let name = self.word()?;
        self.expect("=")?;
        let mut value = self.expression()?;
        if declared != "def" {
            let conversion =
                Function::conversion(declared).ok_or_else(|| format!("`{declared}` is not a known type"))?;
            value = Node::Call(conversion, vec![value]);
        }
        if !self.variables.contains(&name) {
            self.variables.push(name);
        }
        Ok(Statement::Assign(self.variable(name)?, value))
    }

    fn variable(&self, name: &str) -> Result<usize> {
        self.variables.iter().position(|known| *known == name).ok_or_else(|| format!("`{name}` is not defined"))
    }

    fn expression(&mut self) -> Result<Node> {
        self.nested(|this| {
            let mut condition = this.conjunction()?;
            while this.take("||") {
                this.deepen()?;
                condition = choice(condition, truth(true), this.conjunction()?);
            }
            if !this.take("?") {
                return Ok(condition);
            }
            let yes = this.expression()?;
            this.expect(":")?;
            Ok(choice(condition, yes, this.expression()?))
        })
    }

    fn conjunction(&mut self) -> Result<Node> {
        let mut node = self.binary(0)?;
        while self.take("&&") {
            self.deepen()?;
            node = choice(node, self.binary(0)?, truth(false));
        }
        Ok(node)
    }

    fn binary(&mut self, level: usize) -> Result<Node> {
        let Some(operators) = LEVELS.get(level) else { return self.nested(Self::unary) };
        let mut node = self.binary(level + 1)?;
        while let Some(&(_, operator)) = operators.iter().find(|(symbol, _)| self.take(symbol)) {
            self.deepen()?;
            let right = self.binary(level + 1)?;
            node = self.apply(operator, node, right);
        }
        Ok(node)
    }

    fn apply(&mut self, operator: Operator, left: Node, right: Node) -> Node {
        use Operator::{And, AtLeast, AtMost, Greater, Less, Remainder};
        self.traits.wraps |= matches!(operator, Remainder | And | Less | AtMost | Greater | AtLeast);
        let dividend = match &left {
            Node::Call(Function::ToLong, arguments) => &arguments[0],
            other => other,
        };
        if let (Operator::IntDivide, Node::Column(column), Node::Constant(divisor)) = (operator, dividend, &right) {
            self.traits.columns[*column].divisors.extend(divisor.integer().ok().filter(|&divisor| divisor > 0));
        }
        Node::Binary(operator, Box::new([left, right]))
    }

    fn unary(&mut self) -> Result<Node> {
        for (symbol, operator, constant) in [("-", Operator::Subtract, 0), ("~", Operator::Xor, -1)] {
            if self.take(symbol) {
                let operand = self.nested(Self::unary)?;
                return Ok(self.apply(operator, Node::Constant(Datum::Int(constant)), operand));
            }
        }
        if self.take("!") {
            return Ok(choice(self.nested(Self::unary)?, truth(false), truth(true)));
        }
        if let Some(Token::Word(name)) = self.peek(1).filter(|_| self.is(0, "(") && self.is(2, ")"))
            && let Some(conversion) = Function::conversion(name)
        {
            self.tokens.truncate(self.tokens.len() - 3);
            return Ok(Node::Call(conversion, vec![self.nested(Self::unary)?]));
        }
        let mut node = self.primary()?;
        while self.take(".") {
            self.deepen()?;
            let name = self.word()?;
            node = if name == "get" { self.calendar_field(node)? } else { self.call(&format!(".{name}"), vec![node])? };
        }
        Ok(node)
    }

    fn calendar_field(&mut self, date: Node) -> Result<Node> {
        ["(", "Calendar", "."].into_iter().try_for_each(|wanted| self.expect(wanted))?;
        let name = self.word()?;
        self.expect(")")?;
        let part = DatePart::of_calendar(name).ok_or_else(|| format!("`Calendar.{name}` is not supported"))?;
        Ok(self.noted(Function::Date(part), vec![date]))
    }

    fn call(&mut self, name: &str, mut arguments: Vec<Node>) -> Result<Node> {
        self.expect("(")?;
        let mut is_first = true;
        while !self.take(")") {
            if !std::mem::take(&mut is_first) {
                self.expect(",")?;
            }
            arguments.push(self.expression()?);
        }
        let operators = [(".intdiv", Operator::IntDivide), (".div", Operator::Divide)];
        if let Some(&(_, operator)) = operators.iter().find(|(known, _)| *known == name && arguments.len() == 2) {
            let (right, left) = (arguments.remove(1), arguments.remove(0));
            return Ok(self.apply(operator, left, right));
        }
        let function = Function::named(name, arguments.len())
            .ok_or_else(|| format!("no function `{name}` takes these arguments; for your own, write a plugin"))?;
        Ok(self.noted(function, arguments))
    }

    fn noted(&mut self, function: Function, arguments: Vec<Node>) -> Node {
        use Function::{Calendar, Date, Length, ParseInt, ParseLong, Right, RightCut, Substring};
        self.traits.wraps |= matches!(function, Date(_) | Right | RightCut | Substring);
        self.traits.reads_hours |= function == Date(DatePart::Hour);
        self.traits.reads_hexadecimal |= matches!(function, ParseInt | ParseLong) && arguments.len() == 2;
        if let Some(&Node::Column(column)) = arguments.first() {
            self.traits.columns[column].is_date |= matches!(function, Date(_) | Calendar);
            self.traits.columns[column].is_text |= matches!(function, Length | Substring);
        }
        Node::Call(function, arguments)
    }

    fn primary(&mut self) -> Result<Node> {
        if self.take("(") {
            let inner = self.expression()?;
            return self.expect(")").map(|()| inner);
        }
        match self.tokens.pop_if(|(token, _)| !matches!(token, Token::Symbol(_))).map(|(token, _)| token) {
            Some(Token::Number(number, is_long)) => {
                self.traits.numbers.push(number);
                let int = i32::try_from(number).ok().filter(|_| !is_long);
                Ok(Node::Constant(int.map_or(Datum::Long(number), Datum::Int)))
            }
            Some(Token::Text(text)) => Ok(Node::Text(text)),
            Some(Token::Placeholder(inside)) => self.placeholder(inside),
            Some(Token::Word("null")) => Ok(Node::Constant(Datum::Null)),
            Some(Token::Word(word @ ("true" | "false"))) => Ok(truth(word == "true")),
            Some(Token::Word(class @ ("Math" | "Long" | "Integer" | "String"))) => {
                self.expect(".")?;
                let name = self.word()?;
                self.call(&format!("{class}.{name}"), Vec::new())
            }
            Some(Token::Word(name)) if self.is(0, "(") => self.call(name, Vec::new()),
            Some(Token::Word(name)) => self.variable(name).map(Node::Variable),
            Some(Token::Symbol(_)) | None => self.expected("a value"),
        }
    }

    /// `column`, `column,count` or `column,step_type,count`.
    fn placeholder(&mut self, inside: &str) -> Result<Node> {
        let parts: Vec<&str> = inside.split(',').map(str::trim).collect();
        let name = parts[0].trim_end_matches('?');
        let is_named = |column: &String| column.chars().eq(name.chars().flat_map(char::to_lowercase));
        let column = self.columns.iter().position(is_named);
        let column = column.ok_or_else(|| format!("it reads `{name}`, which is not in the table's key"))?;
        let usage = &mut self.traits.columns[column];
        usage.mentions += 1;
        if parts.len() > 1 {
            declare(usage, &parts[1..]).ok_or_else(|| format!("`#{inside}#` must be like `#id,1,64#`"))?;
        }
        Ok(Node::Column(column))
    }
}

fn declare(usage: &mut Usage, parts: &[&str]) -> Option<()> {
    let (step, counts) = match parts {
        [counts] => ("1", counts),
        [step, counts] => (*step, counts),
        _ => return None,
    };
    let (step, kind) = step.split_once('_').unwrap_or((step, "number"));
    match kind.to_ascii_lowercase().as_str() {
        "number" => {}
        "string" => usage.is_text = true,
        "date" | "month" | "year" | "hour" => usage.is_date = true,
        _ => return None,
    }
    let end = |text: &str| match text.trim().to_ascii_lowercase() {
        text if text.ends_with('m') => text.trim_end_matches('m').parse::<i64>().ok()?.checked_mul(1_000_000),
        text if text.ends_with('g') => text.trim_end_matches('g').parse::<i64>().ok()?.checked_mul(1_000_000_000),
        text => text.parse().ok(),
    };
    let count = counts.split(['|', '_']).try_fold(0, |highest: i64, text| Some(highest.max(end(text)?)))?;
    usage.declared.push((step.parse().ok().filter(|&step| step > 0)?, count));
    Some(())
}
