//! Runs cases on a reference and on a subject, and keeps their data as it was loaded.

use mysql_async::OptsBuilder;

use super::cases::{Case, Step, folder, read};
use super::prepared::parameterized;
use crate::answer::{Answer, Failure};
use crate::client::Client;
use crate::compare::{Detail, Order, difference};
use crate::pair::{Pair, statements};

#[derive(Debug, PartialEq)]
pub enum Outcome {
    Matched,
    /// With the proxy's message.
    Refused(String),
    /// With the statement and the difference.
    Wrong(String),
}

pub struct Runner {
    /// Sends statements through the binary protocol, with parameters for their literals.
    pub prepares: bool,
    reference: OptsBuilder,
    subject: OptsBuilder,
    schema: String,
    tables: Vec<String>,
    loaded: Vec<Answer>,
}

impl Runner {
    /// Loads the schema and the data on both sides. Each must be a database named `shop`.
    pub fn new(reference: OptsBuilder, subject: OptsBuilder) -> Self {
        let schema = read(&folder().join("schema.sql"));
        let name = |create: &String| create.split_whitespace().nth(2).expect("CREATE TABLE name").to_owned();
        let tables = statements(&schema).iter().map(name).collect();
        let mut runner = Self { prepares: false, reference, subject, schema, tables, loaded: Vec::new() };
        runner.load();
        runner.loaded = runner.contents(&runner.reference);
        runner
    }

    pub fn run(&self, case: &Case) -> Outcome {
        let mut pair = self.connect();
        let mut outcomes = case.steps.iter().map(|step| run_step(&mut pair, step, self.prepares));
        let outcome = outcomes.find(|outcome| *outcome != Outcome::Matched).unwrap_or(Outcome::Matched);
        drop(pair);
        if case.steps.iter().all(|step| step.sql.starts_with("SELECT")) {
            return outcome;
        }
        // A case that stops early has not put its rows back, on either side.
        let reference_change = self.change_in(&self.reference);
        let subject_change = self.change_in(&self.subject);
        if reference_change.is_some() || subject_change.is_some() {
            self.reload();
        }
        match (outcome, reference_change, subject_change) {
            (Outcome::Matched, Some(change), _) => {
                Outcome::Wrong(format!("the case does not put its data back: {change}"))
            }
            (Outcome::Matched | Outcome::Refused(_), None, Some(change)) => {
                Outcome::Wrong(format!("rows changed behind the proxy and not on the server: {change}"))
            }
            (outcome, ..) => outcome,
        }
    }

    fn connect(&self) -> Pair {
        Pair { reference: Client::connect(self.reference.clone()), proxy: Client::connect(self.subject.clone()) }
    }

    fn load(&self) {
        let mut pair = self.connect();
        pair.load(&self.schema);
        pair.load(&read(&folder().join("data.sql")));
    }

    fn reload(&self) {
        self.connect().load(&self.tables.iter().map(|table| format!("DROP TABLE {table};\n")).collect::<String>());
        self.load();
    }

    fn contents(&self, side: &OptsBuilder) -> Vec<Answer> {
        let mut client = Client::connect(side.clone());
        self.tables.iter().map(|table| client.ask(format!("SELECT * FROM {table}"))).collect()
    }

    fn change_in(&self, side: &OptsBuilder) -> Option<String> {
        self.tables.iter().zip(&self.loaded).zip(self.contents(side)).find_map(|((table, loaded), now)| {
            difference(loaded, &now, Order::Any, Detail::Values).map(|change| format!("in {table}, {change}"))
        })
    }
}

fn run_step(pair: &mut Pair, step: &Step, prepares: bool) -> Outcome {
    let prepared = parameterized(&step.sql).filter(|_| prepares);
    let ask = |client: &mut Client| match &prepared {
        Some((sql, values)) => client.execute(sql, values),
        None => client.ask(&step.sql),
    };
    // The proxy goes first, so that the reference never runs what the proxy refused.
    let actual = ask(&mut pair.proxy);
    if let Some(Failure { message, .. }) = actual.error.as_ref().filter(|error| error.is_refusal()) {
        return Outcome::Refused(message.clone());
    }
    let expected = ask(&mut pair.reference);
    let problem = match (&expected.error, step.fails) {
        (Some(error), false) => Some(format!("the server itself gave {error}\n")),
        (None, true) => Some("the server itself did not fail\n".to_owned()),
        _ => difference(&expected, &actual, step.order, Detail::Values),
    };
    problem.map_or(Outcome::Matched, |problem| Outcome::Wrong(format!("{}\n{problem}", step.sql)))
}
