//! What the console's pages call. Each call is a POST of JSON.

use std::collections::BTreeMap;

use hyper::body::Incoming;
use hyper::{Request, StatusCode, header};
use serde::Deserialize;
use serde_json::{Value, json};
use shardcat_catalog::{Catalog, Table};
use shardcat_control::{Answer, Content, Load, PluginSource, TableName};
use shardcat_placement::Rule;

use super::access::{Peer, check_origin};
use super::http::{self, Refusal, Response, read_json};
use super::{Site, script};
use crate::admin::MAX_STATEMENT;
use crate::login::{Port, eligible};

const MAX_LOGIN_BYTES: usize = 4096;
const MAX_SCRIPT_BYTES: usize = 16 << 20;
const MAX_KEYS: usize = 1000;
/// Of a table's physical tables, this many are named.
const SHOWN_PLACES: usize = 32;

#[derive(Deserialize)]
struct Credentials {
    user: String,
    password: String,
}

#[derive(Deserialize)]
struct Admin {
    statement: String,
}

#[derive(Deserialize)]
struct Locate {
    schema: String,
    table: String,
    keys: Vec<String>,
    candidate: Option<Candidate>,
}

/// What `PLUGIN LOAD` would be given.
#[derive(Deserialize)]
struct Candidate {
    name: String,
    /// Without one, `name` is a default plugin.
    component: Option<Hex>,
    properties: Option<BTreeMap<String, String>>,
    files: Option<BTreeMap<String, Hex>>,
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Hex(Vec<u8>);

impl TryFrom<String> for Hex {
    type Error = hex::FromHexError;

    fn try_from(digits: String) -> Result<Self, Self::Error> {
        hex::decode(digits).map(Self)
    }
}

impl From<Candidate> for Load {
    fn from(Candidate { name, component, properties, files }: Candidate) -> Self {
        let content = |Hex(bytes)| Content::Bytes(bytes);
        let plugin = component.map(content).map_or(PluginSource::Default(name.clone()), PluginSource::Component);
        let files = files.map(|files| files.into_iter().map(|(name, file)| (name, content(file))).collect());
        Self { plugin, name: Some(name), properties, files }
    }
}

impl Site {
    pub(super) async fn api(&self, call: &str, request: Request<Incoming>, peer: Peer) -> Result<Response, Refusal> {
        let (head, body) = request.into_parts();
        let is_https = check_origin(&head.headers)?;
        if call == "login" {
            return self.log_in(read_json(body, MAX_LOGIN_BYTES).await?, peer, is_https);
        }
        let user = self.logins.user(&self.control.config(), &head.headers, peer)?;
        let answer = match call {
            "logout" => {
                let mut response = http::json(&json!({}));
                response.headers_mut().insert(header::SET_COOKIE, self.logins.close(&head.headers));
                return Ok(response);
            }
            "catalog" => catalog(&self.control.catalog(), &user),
            "traffic" => self.traffic(),
            "admin" => {
                let Admin { statement } = read_json(body, MAX_STATEMENT).await?;
                let Answer { columns, rows } = self.control.admin(&user, &statement).await.map_err(Refusal::failed)?;
                json!({ "columns": columns, "rows": rows })
            }
            "locate" => self.locate(read_json(body, MAX_STATEMENT).await?).await?,
            "sql" => script::run(&self.worker, user, peer.address, read_json(body, MAX_SCRIPT_BYTES).await?).await?,
            _ => return Err(Refusal::new(StatusCode::NOT_FOUND, "no such call")),
        };
        Ok(http::json(&answer))
    }

    fn log_in(
        &self,
        Credentials { user: name, password }: Credentials,
        peer: Peer,
        is_https: bool,
    ) -> Result<Response, Refusal> {
        let (config, address) = (self.control.config(), peer.address.ip());
        let user = eligible(&config, &name, address, Port::Admin);
        let knows_password = || user.is_some_and(|user| user.password.matches(password.as_bytes()));
        let passed = self.gate.attempt(&config, &name, address, knows_password);
        let passed = passed
            .map_err(|error| Refusal::new(StatusCode::TOO_MANY_REQUESTS, String::from_utf8_lossy(&error.message)))?;
        let user = user.filter(|_| passed).ok_or_else(|| {
            Refusal::forbidden("wrong user or password, or the user is not an administrator at this address")
        })?;
        tracing::info!("{name} logged in to the console from {address}");
        let (cookie, token) = self.logins.open(&name, &user.password, is_https);
        let mut response = http::json(&json!({ "token": token }));
        response.headers_mut().insert(header::SET_COOKIE, cookie);
        Ok(response)
    }

    fn traffic(&self) -> Value {
        json!({
            "problem": self.control.readiness().err(),
            "clients": self.gate.processes.count().iter().sum::<usize>(),
            "statements": self.control.traffic.totals().statements,
            "uptime_ms": self.started.elapsed().as_secs() * 1000,
            "samples": self.history.samples(),
        })
    }

    async fn locate(&self, Locate { schema, table, keys, candidate }: Locate) -> Result<Value, Refusal> {
        if keys.len() > MAX_KEYS {
            return Err(Refusal::failed(format!("try at most {MAX_KEYS} keys at once")));
        }
        let table = TableName { schema: Some(schema), table };
        let places = self.control.try_keys(&table, candidate.map(Load::from), &keys).await.map_err(Refusal::failed)?;
        let place = |place: Result<[String; 2], String>| match place {
            Ok([nodes, table]) => json!({ "nodes": nodes, "table": table }),
            Err(reason) => json!({ "error": reason }),
        };
        Ok(places.into_iter().map(place).collect())
    }
}

fn catalog(catalog: &Catalog, user: &str) -> Value {
    let config = &catalog.config;
    let mut tables: Vec<_> = catalog.schemas.values().flat_map(|schema| schema.tables.values()).collect();
    let is_view = |table: &Table| table.definition.as_ref().is_some_and(|definition| definition.view.is_some());
    tables.retain(|table| config.schemas.contains_key(&table.schema) && !is_view(table));
    tables.sort_by_key(|table| (&table.schema, &table.name));
    let nodes = config.listed_nodes().map(
        |(_, node)| json!({ "name": node.name, "group": config.groups[node.group].name, "database": node.database }),
    );
    json!({
        "user": user,
        "version": env!("CARGO_PKG_VERSION"),
        "schemas": config.users.get(user).map_or(Vec::new(), |user| user.grants.keys().collect()),
        "nodes": nodes.collect::<Value>(),
        "tables": tables.into_iter().map(|table| describe(catalog, table)).collect::<Value>(),
        "plugins": shardcat_builtin::names().collect::<Value>(),
    })
}

fn describe(catalog: &Catalog, table: &Table) -> Value {
    let layout = &table.layout;
    let places = || layout.shards.iter().flat_map(|shard| shard.copies.iter().map(|&node| (node, &shard.table)));
    let configured = catalog.config.schemas[&table.schema].tables.get(&table.name.to_lowercase());
    let is_child = configured.is_some_and(|it| matches!(it.placement, shardcat_config::Placement::Child { .. }));
    let (kind, key) = match &layout.rule {
        Rule::Single => (if places().count() > 1 { "global" } else { "plain" }, &[][..]),
        Rule::Keyed { columns, .. } => (if is_child { "child" } else { "sharded" }, &columns[..]),
        Rule::WithParent { key, .. } => ("child", std::slice::from_ref(key)),
    };
    let named =
        places().take(SHOWN_PLACES).map(|(node, name)| format!("{}.{name}", catalog.config.nodes[node].database));
    json!({
        "schema": table.schema,
        "name": table.name,
        "kind": kind,
        "key": key,
        "plugin": layout.plugin().map(|plugin| plugin.name()),
        "created": table.definition.is_some(),
        "misplaced": table.misplaced,
        "place_count": places().count(),
        "places": named.collect::<Value>(),
    })
}
