//! The administrators' operations. The admin port and the command line both end up in [`Control::perform`].

mod manager;
mod operation;
mod parse;
mod reports;
mod task;

use std::sync::Arc;

use anyhow::Result;

pub use operation::{Content, Load, Operation, PluginSource, Swap, TableName};

use crate::backend::sql;
use crate::change::{self, Edit};
use crate::guard::verify::verify;
use crate::plugins::store::Version;
use crate::plugins::{catlets, sharding};
use crate::{Control, TableId, reshard, sequences};
use parse::Statement;

const HELP: &[[&str; 2]] = &[
    ["PLUGIN LIST", "each sharded table's function, and each configured or loaded Catlet"],
    [
        "PLUGIN LOAD 'file.wasm' FOR TABLE t [PROPERTIES (name = 'value', ...)] [FILES (name = 'path', ...)] [ALLOW MISPLACED]",
        "gives a table another function, if every stored row stays in sight",
    ],
    ["PLUGIN LOAD DEFAULT name FOR TABLE t ...", "the same with a default plugin"],
    ["PLUGIN ROLLBACK FOR TABLE t [ALLOW MISPLACED]", "undoes the last load or unload"],
    ["PLUGIN UNLOAD FOR TABLE t [ALLOW MISPLACED]", "returns to the configured function"],
    [
        "PLUGIN LOAD 'catlet.wasm' [AS name] [FOR TABLE t] [PROPERTIES (...)]",
        "loads a Catlet for hints, and binds it to the table",
    ],
    ["PLUGIN ROLLBACK FOR CATLET name", "undoes its last load or unload"],
    ["PLUGIN UNLOAD FOR CATLET name", "returns to the configured Catlet of that name, or to none"],
    ["VERIFY [TABLE t] [REPAIR]", "finds, or mends, misplaced rows and copies that differ"],
    ["RESHARD TABLE t TO 'toml' [DRY RUN] [THROTTLE rows_per_second]", "starts moving a table to another layout"],
    ["RESHARD CANCEL", "undoes a move that has not cut over"],
    ["SHOW RESHARD", "how far the last move has come"],
    ["SEQUENCE STATUS [name]", "the highest id, the remaining stock and the capacity"],
    ["SEQUENCE REFILL [name]", "fills a Redis list to its capacity now"],
    ["SHOW PROGRESS", "the checks and repairs that are running"],
    ["SHOW TRANSACTIONS", "the prepared branches that recovery has not finished"],
    ["RELOAD", "reads the configuration again, and shows what changed"],
    ["CONFIG CHECK | APPLY 'toml'", "shows what this text would change, or serves by it"],
    ["CONFIG ROLLBACK", "returns to the configuration before"],
    ["SHOW CONFIG [HISTORY]", "the text in use, or the revisions"],
    ["SHOW SERVERS", "each server's role, health and lag"],
    ["SET SERVER 'host:port' STATUS RW | R | W | NA | DEFAULT", "what a server may be used for"],
    ["SWITCH PRIMARY group TO 'host:port'", "sends a group's writes to another server"],
    ["BLOCK | UNBLOCK 'statement or digest'", "refuses statements of that shape, or lifts its block or limit"],
    ["LIMIT 'statement or digest' [PER_SECOND n] [CONCURRENT n]", "limits statements of that shape"],
    ["SHOW BLOCKS", "the blocks and limits by shape"],
    ["SHOW SHAPES | SHARDS | SLOW | PLUGIN CALLS", "statistics since the start, and the slow log"],
    ["SHOW PROXIES", "the proxies that share this one's etcd"],
    ["FORGET PROXY 'id'", "lets placements change without a proxy that is gone for good"],
    ["OFFLINE | ONLINE", "fails or passes load balancers' health checks"],
    ["SHOW @@help", "Mycat's manager commands"],
];

/// With no columns, a plain OK.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Answer {
    pub columns: Vec<String>,
    pub rows: Vec<Vec<Option<String>>>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct AdminError {
    /// A MySQL error code.
    pub code: u16,
    pub message: String,
}

impl Answer {
    pub(crate) fn new<const N: usize>(columns: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> Self {
        let rows = rows.into_iter().map(|row| row.map(Some).into()).collect();
        Self { columns: columns.map(str::to_owned).into(), rows }
    }
}

impl Control {
    /// Answers a statement of the admin port. The caller has made sure that `user` is an administrator.
    pub async fn admin(self: &Arc<Self>, user: &str, statement: &str) -> Result<Answer, AdminError> {
        let syntax = |reason| AdminError { code: 1064, message: format!("{reason}. HELP lists the admin statements") };
        match parse::parse(statement).map_err(syntax)? {
            Statement::Operation(operation) => self.perform(user, operation).await,
            Statement::Task(task) => {
                let (control, user) = (self.clone(), user.to_owned());
                self.finish(async move { task.perform(&control, &user).await }).await
            }
            Statement::Help => Ok(Answer::new(["statement", "meaning"], HELP.iter().map(|row| row.map(str::to_owned)))),
            Statement::Ignored => Ok(Answer::default()),
            Statement::EmptyList => Ok(Answer::new(["name"], [])),
            Statement::Select(items) => {
                let row = items
                    .iter()
                    .map(|item| session_value(item, user).ok_or_else(|| syntax(format!("cannot select {item:.40}"))));
                Ok(Answer { rows: vec![row.collect::<Result<_, _>>()?], columns: items })
            }
        }
    }

    pub async fn perform(self: &Arc<Self>, user: &str, operation: Operation) -> Result<Answer, AdminError> {
        let (control, user) = (self.clone(), user.to_owned());
        self.finish(async move { perform(&control, &user, operation).await }).await
    }

    /// Runs to its end even if the caller stops waiting. Callable from any runtime.
    async fn finish(&self, work: impl Future<Output = Result<Answer>> + Send + 'static) -> Result<Answer, AdminError> {
        let outcome = self.runtime.spawn(work).await;
        outcome
            .map_err(anyhow::Error::from)
            .flatten()
            .map_err(|error| AdminError { code: 1105, message: format!("{error:#}") })
    }
}

async fn perform(control: &Arc<Control>, user: &str, operation: Operation) -> Result<Answer> {
    let config = &control.config();
    match operation {
        Operation::ListPlugins => {
            list(control, TableId::all(config).filter(|id| sharding(config, id).is_some()).collect(), |_| true).await
        }
        Operation::LoadCatlet(load) => swap_catlet(control, user, &load.label(), Swap::Load(load), None).await,
        Operation::RollBackCatlet(name) => swap_catlet(control, user, &name, Swap::Rollback, None).await,
        Operation::UnloadCatlet(name) => swap_catlet(control, user, &name, Swap::Unload, None).await,
        Operation::Swap { table, swap: requested, allow_misplaced } => {
            let id = table.resolve(config)?;
            let verb = requested.verb();
            let asked = requested.clone();
            let (name, _compiled) =
                control.changes.current().functions.blocking(move |functions| functions.catlet_in(&asked)).await?;
            if let Some(name) = name {
                return swap_catlet(control, user, &name, requested, Some(id)).await;
            }
            let outcome =
                change::make(control, user, Edit::Function { table: id.clone(), swap: requested, allow_misplaced })
                    .await;
            outcome.inspect_err(|error| tracing::warn!("plugin {verb} for {id} by {user} was refused: {error:#}"))?;
            if let Some(plugin) = control.model().entry(&id).layout.plugin() {
                tracing::info!("plugin {verb} for {id} by {user}: now {}, sha256 {}", plugin.name(), plugin.sha256());
            }
            list(control, vec![id], |_| false).await
        }
        Operation::Verify { table, repair } => {
            let tables = match table {
                Some(table) => vec![table.resolve(config)?],
                None => TableId::all(config).filter(|id| id.root(config) == *id).collect(),
            };
            let mut reports = Vec::new();
            for id in tables {
                reports.extend(verify(control, &id, repair).await?);
            }
            let rows = reports.into_iter().map(|(id, report)| {
                let [rows, misplaced, differing, repaired] =
                    [report.rows, report.misplaced, report.differing, report.repaired].map(|count| count.to_string());
                [id.to_string(), rows, misplaced, differing, repaired, report.details.join(". ")]
            });
            Ok(Answer::new(["table", "rows", "misplaced", "differing", "repaired", "detail"], rows))
        }
        Operation::Sequences { name, refill } => sequences::status(&control.sequences, name.as_deref(), refill).await,
        Operation::Reshard(request) => reshard::perform(control, user, request).await,
        Operation::Transactions => {
            Ok(Answer::new(["xid", "group", "deciding_node", "seconds", "state"], control.coordinator.in_doubt()))
        }
        Operation::Progress => {
            let rows = control.activities.running().into_iter().map(|it| {
                [it.table.to_string(), it.doing.to_owned(), it.rows().to_string(), it.expected_rows.to_string()]
            });
            Ok(Answer::new(["table", "doing", "rows", "expected_rows"], rows))
        }
    }
}

async fn swap_catlet(
    control: &Arc<Control>,
    user: &str,
    name: &str,
    swap: Swap,
    table: Option<TableId>,
) -> Result<Answer> {
    let (name, verb) = (name.to_lowercase(), swap.verb());
    let outcome = change::make(control, user, Edit::Catlet { name: name.clone(), swap, table }).await;
    outcome.inspect_err(|error| tracing::warn!("plugin {verb} of Catlet {name:?} by {user} was refused: {error:#}"))?;
    let now = control.model().catlets.named.get(&name).filter(|catlet| catlet.is_started()).cloned();
    match now.as_ref().and_then(|catlet| catlet.get().ok()) {
        Some(catlet) => {
            tracing::info!("plugin {verb} of Catlet {name} by {user}: now sha256 {}", catlet.plugin().sha256())
        }
        None => tracing::info!("plugin {verb} of Catlet {name} by {user}: now none is loaded"),
    }
    list(control, Vec::new(), |listed| listed == name).await
}

async fn list(control: &Control, tables: Vec<TableId>, is_wanted_catlet: impl Fn(&str) -> bool) -> Result<Answer> {
    let state = control.changes.current().arrangement.state.clone();
    let catlets = catlets::list(control, &state).into_iter().filter(|row| is_wanted_catlet(&row[1]));
    let model = control.model();
    let rows = tables.iter().filter_map(|id| {
        let (entry, history) = (&model.tables[id], state.history(id));
        let (plugin, function) = entry.layout.plugin().zip(entry.layout.function())?;
        let properties = function.properties.iter().map(|(name, value)| format!("{name}={value}"));
        let source = Version::source(history);
        let (name, sha256, standing) = (plugin.name().to_owned(), plugin.sha256().to_owned(), entry.standing.name());
        let placement = if model.exists(&entry.layout) { standing } else { "not created" }.to_owned();
        Some([id.to_string(), name, sql::list(properties), placement, source, history.len().to_string(), sha256])
    });
    Ok(Answer::new(
        ["table", "plugin", "properties", "placement", "source", "rollbacks", "sha256"],
        rows.chain(catlets),
    ))
}

/// What clients select on connecting. The inner None is NULL.
fn session_value(item: &str, user: &str) -> Option<Option<String>> {
    let item = item.to_lowercase();
    let value = match item.replace("session.", "").replace("global.", "").as_str() {
        "@@version_comment" => "shardcat admin",
        "@@version" | "version()" => env!("CARGO_PKG_VERSION"),
        "@@max_allowed_packet" => "1073741824",
        "@@wait_timeout" => "28800",
        "@@autocommit" | "@@auto_increment_increment" => "1",
        "user()" | "current_user()" => user,
        "database()" => return Some(None),
        variable if variable.starts_with("@@character_set_") => "utf8mb4",
        variable if variable.starts_with("@@") => return Some(None),
        _ if item.parse::<i64>().is_ok() => &item,
        _ => return None,
    };
    Some(Some(value.to_owned()))
}
