//! Runs a script's steps through the proxy and on one plain server, and compares the replies and the stored rows.

use std::collections::BTreeMap;

use shardcat_tests::{Answer, Bed, Client, Detail, NODES, Order, Pair, Reply, Setup, difference};

use super::script::{GENERATES_IDS, Script, Step};

/// The parts of a reply that are compared.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Aspect {
    Error,
    /// The affected rows, or the returned ones.
    RowCount,
    InsertId,
    InfoText,
    WarningCount,
}

/// Both sides' answers to a step.
pub struct Replies {
    pub expected: Answer,
    pub actual: Answer,
    /// The info texts, such as `Rows matched: 2  Changed: 1`, without the warning count.
    infos: [String; 2],
}

impl Replies {
    pub fn is_refusal(&self) -> bool {
        self.actual.error.as_ref().is_some_and(|error| error.is_refusal())
    }

    /// The reference's error code and the proxy's.
    pub fn get_error_codes(&self) -> [Option<u16>; 2] {
        [&self.expected, &self.actual].map(|answer| answer.error.as_ref().map(|error| error.code))
    }

    /// Whether both sides report a bad value or a broken constraint.
    pub fn are_row_errors(&self) -> bool {
        [&self.expected, &self.actual].iter().all(|answer| {
            answer.error.as_ref().is_some_and(|error| {
                ["01", "22", "23"].iter().any(|class| error.state.starts_with(class))
                    || [1366, 3819].contains(&error.code)
            })
        })
    }

    /// The reference's warning count and the proxy's.
    pub fn get_warning_counts(&self) -> [u16; 2] {
        [&self.expected, &self.actual].map(|answer| answer.replies.last().map_or(0, |reply| reply.warnings))
    }

    /// The reference's info text.
    pub fn get_expected_info(&self) -> &str {
        &self.infos[0]
    }

    /// A refusal is no difference.
    pub fn list_differences(&self) -> Vec<(Aspect, String)> {
        if self.is_refusal() {
            return Vec::new();
        }
        if let Some(found) = difference(&self.expected, &self.actual, Order::Any, Detail::Values) {
            let [expected, actual] = self.get_error_codes();
            return vec![(if expected == actual { Aspect::RowCount } else { Aspect::Error }, found)];
        }
        let (Some(expected), Some(actual)) = (self.expected.replies.last(), self.actual.replies.last()) else {
            return Vec::new();
        };
        let aspects = [
            (Aspect::InsertId, [expected, actual].map(|reply| reply.last_insert_id.unwrap_or(0).to_string())),
            (Aspect::InfoText, self.infos.clone()),
            (Aspect::WarningCount, self.get_warning_counts().map(|count| count.to_string())),
        ];
        let differing = aspects.into_iter().filter(|(_, [expected, actual])| expected != actual);
        let describe = |(aspect, [expected, actual]): (Aspect, [String; 2])| {
            (aspect, format!("{aspect:?} differs\n  server: {expected}\n  proxy:  {actual}\n"))
        };
        differing.map(describe).collect()
    }
}

struct StoredTable {
    /// Selects every bit of every column, whatever the session's settings.
    select_list: String,
    /// The index of each physical table's node, and its name.
    physical_tables: Vec<(usize, String)>,
}

pub struct Runner {
    bed: Bed,
    /// The steps that have run.
    pub script: Script,
    sessions: BTreeMap<usize, Pair>,
    /// The session with an open transaction. The others wait for it to end.
    transaction_owner: Option<usize>,
    /// Direct connections, which see what is committed.
    nodes: Vec<Client>,
    reference: Client,
    tables: BTreeMap<String, StoredTable>,
}

impl Runner {
    pub fn start(seed: Option<u64>, layouts: Vec<String>) -> Self {
        let setup = seed.map_or_else(Setup::default, Setup::from_seed);
        let bed = setup.serve(&format!("[schemas.shop.tables]\n{}", layouts.join("\n")));
        Self {
            script: Script { seed, layouts, steps: Vec::new() },
            sessions: BTreeMap::new(),
            transaction_owner: None,
            nodes: NODES.iter().map(|node| bed.node(node)).collect(),
            reference: bed.reference(),
            tables: BTreeMap::new(),
            bed,
        }
    }

    pub fn get_session(&mut self, session: usize) -> &mut Pair {
        self.sessions.entry(session).or_insert_with(|| self.bed.pair())
    }

    /// If the proxy fails the step, the reference's changes are undone, so that the two sides can go on.
    pub fn run_step(&mut self, step: Step) -> Replies {
        let is_in_transaction = self.transaction_owner.is_some();
        let Pair { reference, proxy } = self.get_session(step.session);
        let actual = step.send(proxy);
        let first_id = actual.replies.last().and_then(|reply| reply.last_insert_id);
        if let Some(first_id) = first_id.filter(|_| step.text.contains(GENERATES_IDS)) {
            reference.run(format!("SET insert_id = {first_id}"));
        }
        let [begin, undo] =
            if is_in_transaction { ["SAVEPOINT trial", "ROLLBACK TO trial"] } else { ["BEGIN", "ROLLBACK"] };
        let is_trial = actual.error.is_some() && !step.text.starts_with("ROLLBACK");
        if is_trial {
            reference.run(begin);
        }
        let expected = step.send(reference);
        // Whether such a statement counts an unchanged row as a duplicate depends on the server's row buffer.
        let has_stable_info = !(step.text.starts_with("INSERT IGNORE") && step.text.contains("ON DUPLICATE"));
        let infos = [&mut *reference, proxy].map(|client| {
            let info = if has_stable_info { client.driver().info() } else { "".into() };
            info.split("  Warnings").next().unwrap_or_default().to_owned()
        });
        if is_trial {
            reference.run(undo);
        }
        match step.text.as_str() {
            "BEGIN" | "SET autocommit = 0" => self.transaction_owner = Some(step.session),
            "COMMIT" | "ROLLBACK" => self.transaction_owner = None,
            text => {
                let created = text.strip_prefix("CREATE TABLE ").and_then(|rest| rest.split(' ').next());
                if let Some(name) = created.filter(|_| actual.error.is_none()) {
                    self.add_table(name);
                }
            }
        }
        self.script.steps.push(step);
        Replies { expected, actual, infos }
    }

    fn add_table(&mut self, name: &str) {
        let format_item = |column: Vec<String>| match (&column[0], column[1].split(['(', ' ']).next()) {
            (name, Some("float" | "double")) => format!("{name} + 0e0"),
            (name, Some("enum" | "set")) => format!("{name} + 0"),
            (name, Some("timestamp")) => format!("UNIX_TIMESTAMP({name})"),
            (name, _) => format!("CAST({name} AS BINARY)"),
        };
        let items: Vec<_> =
            self.reference.rows(format!("SHOW COLUMNS FROM {name}")).into_iter().map(format_item).collect();
        let mut physical_tables = Vec::new();
        for (index, node) in self.nodes.iter_mut().enumerate() {
            let is_shard = |table: &String| table.trim_end_matches(|it: char| it == '_' || it.is_ascii_digit()) == name;
            physical_tables.extend(node.column("SHOW TABLES").into_iter().filter(is_shard).map(|table| (index, table)));
        }
        self.tables.insert(name.to_owned(), StoredTable { select_list: items.join(", "), physical_tables });
    }

    pub fn compare_all_tables(&mut self) -> Option<String> {
        let names: Vec<_> = self.tables.keys().cloned().collect();
        names.iter().find_map(|name| self.compare_table(name))
    }

    /// Reads every copy directly, or through the proxy while a transaction is open.
    pub fn compare_table(&mut self, name: &str) -> Option<String> {
        let StoredTable { select_list, physical_tables } = &self.tables[name];
        let read_rows = |client: &mut Client, table: &str| {
            client.run(format!("SELECT {select_list} FROM {table} LIMIT 1000000")).rows
        };
        let compare_rows = |source: &str, expected, actual| {
            let [expected, actual] = [expected, actual]
                .map(|rows| Answer { replies: vec![Reply { rows, ..Reply::default() }], error: None });
            let found = difference(&expected, &actual, Order::Any, Detail::Values)?;
            Some(format!("in {name} ({select_list}), read {source}, {found}"))
        };
        if let Some(session) = self.transaction_owner {
            let Pair { reference, proxy } = self.sessions.get_mut(&session).expect("an open session");
            return compare_rows("in the transaction", read_rows(reference, name), read_rows(proxy, name));
        }
        let expected = read_rows(&mut self.reference, name);
        let mut shards = physical_tables.iter().map(|(node, table)| (node, read_rows(&mut self.nodes[*node], table)));
        let layout = self.script.layouts.iter().find(|layout| layout.starts_with(&format!("{name} ")));
        let has_setting = |setting: &str| layout.is_some_and(|layout| layout.contains(setting));
        if has_setting("global = true") {
            return shards.find_map(|(node, rows)| compare_rows(&format!("on dn{node}"), expected.clone(), rows));
        }
        let copy_count = if has_setting("replication = 2") { 2 } else { 1 };
        compare_rows("on all nodes", vec![expected; copy_count].concat(), shards.flat_map(|(_, rows)| rows).collect())
    }

    /// The report of `VERIFY`, if it finds a misplaced row or copies that differ.
    pub fn verify_placement(&self) -> Option<String> {
        let output = self.bed.cli(&["verify"]);
        (output.code != Some(0)).then(|| format!("VERIFY fails\n{}{}", output.stdout, output.stderr))
    }
}

/// The index of the first step after which the two sides differ, and the difference. In a generated script only the
/// last reply counts, since earlier ones may be expected failures.
pub fn replay_script(script: Script) -> Option<(usize, String)> {
    let (mut runner, step_count) = (Runner::start(script.seed, script.layouts), script.steps.len());
    let run_step = |(index, step): (usize, Step)| {
        let replies = runner.run_step(step);
        let is_last = index + 1 == step_count;

        let found = replies.list_differences().pop().filter(|_| is_last || script.seed.is_none());
        Some((index, found.map(|(_, text)| text).or_else(|| runner.compare_all_tables())?))
    };
    let found = script.steps.into_iter().enumerate().find_map(run_step);
    found.or_else(|| Some((step_count - 1, runner.verify_placement()?)))
}
