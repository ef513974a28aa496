//! Offers statements to Catlets, and carries out what they decide.

mod bindings;
mod host;
mod nodes;
mod pipe;
mod queries;
mod scope;

use std::rc::Rc;
use std::sync::Arc;

use shardcat_catalog::NamedCatlet;
use shardcat_config::NodeId;
use shardcat_plan::routing::{Pin, plugin_failed};
use shardcat_plan::{Context, Plan, catlet, syntax_error};
use shardcat_plugin::catlet::{self as guest, Catlet, Decision, Select, Target, Value};
use shardcat_sql::{Hint, Statement};
use shardcat_wire::{Cells, Outcome, ResultColumn, SqlError, code, row_of};

use bindings::{Binding, Capability, list_bindings};

use crate::run::Run;
use crate::sink::{Collector, emit};
use crate::variables::Variables;
use crate::{Session, Sink};

/// What became of a statement that Catlets were offered.
pub(crate) enum Verdict {
    Declined,
    /// The statement is to run as usual, on these nodes.
    Pinned(Pin),
    Answered(Outcome),
}

/// One Catlet's response to a statement.
enum Offered {
    /// The proxy runs the statement, on these nodes if there are any.
    Passed(Option<Vec<NodeId>>),
    Answered(Outcome),
}

/// A Catlet's decision to let the current statement run. It also holds for the statements nested in that one.
pub(crate) struct CatletRoute {
    catlet: Arc<NamedCatlet>,
    /// None if the Catlet declined.
    nodes: Option<Vec<NodeId>>,
}

/// The client's statement, as a Catlet may ask about it.
struct Subject<'a> {
    statement: &'a Statement<'a>,
    context: Context<'a>,
    plan: Option<&'a Plan>,
    variables: Rc<Variables>,
    /// Worked out when first asked for.
    select: Option<Option<Select>>,
}

impl guest::Analysis for Subject<'_> {
    fn analyze(&mut self) -> Option<Select> {
        let select = self.select.get_or_insert_with(|| catlet::analyze(self.statement, self.context)).clone()?;
        Some(Select { limit: select.limit.or(self.variables.select_limit), ..select })
    }

    fn values_of(&mut self, column: &str) -> Option<Vec<Value>> {
        catlet::values_of(self.statement, explained(self.plan?), self.variables.conversions, column)
    }
}

fn explained(plan: &Plan) -> &Plan {
    if let Plan::Explain(inner) = plan { inner } else { plan }
}

fn hinted(run: Run<'_>) -> Result<Option<&Arc<NamedCatlet>>, SqlError> {
    let Some(Hint::Catlet(name)) = &run.statement.hint else { return Ok(None) };
    run.catalog.catlets.named.get(&name.to_lowercase()).map(Some).ok_or_else(|| {
        let message =
            format_args!("there is no Catlet named '{name}'; configure it, or load it with `shardcat plugin load`");
        SqlError::own(code::DOES_NOT_EXIST, message)
    })
}

impl Session {
    /// Cheap, since every statement passes here.
    #[inline]
    pub(crate) fn may_concern_catlets(plan: Option<&Plan>, run: Run<'_>) -> bool {
        let is_join = |plan| matches!(explained(plan), Plan::Select(it) if it.routed.routing.references.len() > 1);
        matches!(run.statement.hint, Some(Hint::Catlet(_)))
            || plan.is_some_and(|plan| is_join(plan) || !list_bindings(plan, run.catalog).is_empty())
    }

    /// Offers a statement to the Catlet of its hint, then to those of all its tables, then to those that take joins.
    /// Without a plan, the planner has refused it.
    pub(crate) async fn offer_to_catlets(
        &mut self,
        plan: Option<&Plan>,
        run: Run<'_>,
        context: Context<'_>,
        sink: &mut dyn Sink,
    ) -> Result<Verdict, SqlError> {
        let hinted = hinted(run)?;
        if hinted.is_some()
            && let Some(sql) = catlet::with_join_keyword(run.statement)
        {
            let (mut standard, _) = Statement::lex(&sql, &run.statement.dialect).map_err(syntax_error)?;
            standard.hint = run.statement.hint.clone();
            return Box::pin(self.run(&standard, sink)).await.map(Verdict::Answered);
        }
        let mut bindings = plan.map_or_else(Vec::new, |plan| list_bindings(plan, run.catalog));
        bindings.retain(|binding| !self.is_inside(binding.catlet));
        if let Some(catlet) = hinted {
            let binding = bindings.extract_if(.., |binding| binding.catlet.name == catlet.name).next();
            bindings.insert(0, Binding { catlet, table: binding.and_then(|binding| binding.table), is_direct: true });
        }
        let mut pinned: Option<(&NamedCatlet, Pin)> = None;
        for binding in bindings {
            match self.offer(binding, plan, run, context, sink).await? {
                Offered::Passed(Some(nodes)) if binding.is_direct => {
                    let outer = pinned.as_ref().map(|(_, pin)| pin).or(run.pin);
                    let pin = catlet::pin(&nodes, outer).map_err(|error| blamed(&binding.catlet.name, error))?;
                    pinned = Some((binding.catlet, pin));
                }
                Offered::Passed(_) => {}
                Offered::Answered(outcome) => return Ok(Verdict::Answered(outcome)),
            }
        }
        match (pinned, plan) {
            (Some((named, pin)), Some(Plan::Explain(inner))) => {
                let mut usual = Collector::default();
                Box::pin(self.explain(inner, Run { pin: Some(&pin), ..run }, &mut usual)).await?;
                explanation(named, usual.rows.iter().map(|row| Cells::new(row).collect()), sink)
                    .await
                    .map(Verdict::Answered)
            }
            (Some((_, pin)), _) => Ok(Verdict::Pinned(pin)),
            (None, Some(plan)) if self.is_apart(plan, run).await => {
                for catlet in &run.catalog.catlets.for_joins {
                    let binding = Binding { catlet, table: None, is_direct: true };
                    match self.offer(binding, Some(plan), run, context, sink).await? {
                        Offered::Passed(None) => {}
                        Offered::Passed(Some(nodes)) => return catlet::pin(&nodes, None).map(Verdict::Pinned),
                        Offered::Answered(outcome) => return Ok(Verdict::Answered(outcome)),
                    }
                }
                Ok(Verdict::Declined)
            }
            (None, _) => Ok(Verdict::Declined),
        }
    }

    /// Adds the Catlets that confine the current statement to a refusal, which that confinement may have caused.
    pub(crate) fn name_routing_catlets(&self, mut error: SqlError) -> SqlError {
        if error.code == code::NOT_SUPPORTED && !self.is_nested {
            for route in self.catlet_routes.iter().filter(|route| route.nodes.is_some()) {
                let note =
                    format!(" (Catlet `{}` confines this statement to nodes, as a hint does)", route.catlet.name);
                error.message.extend(note.bytes());
            }
        }
        error
    }

    fn is_inside(&self, named: &NamedCatlet) -> bool {
        self.catlet.as_ref().is_some_and(|running| running.name == named.name)
    }

    /// Whether it is a client's own query, and no shard can join its tables alone.
    async fn is_apart(&self, plan: &Plan, run: Run<'_>) -> bool {
        let Plan::Select(select) = explained(plan) else { return false };
        select.routed.routing.references.len() > 1
            && run.pin.is_none()
            && self.catlet.is_none()
            && !self.is_nested
            // A Catlet's SQL is text, and MySQL refuses a JSON path that is a binary string.
            && self.variables.settings.get("collation_connection") != Some("'binary'")
            && self.route(run, &select.routed.routing).await.is_err_and(|error| error.code == code::NOT_SUPPORTED)
            // Without a hint, Mycat's spelling of a join is the syntax error that it is on a server.
            && catlet::with_join_keyword(run.statement).is_none()
    }

    async fn offer(
        &mut self,
        binding: Binding<'_>,
        plan: Option<&Plan>,
        run: Run<'_>,
        context: Context<'_>,
        sink: &mut dyn Sink,
    ) -> Result<Offered, SqlError> {
        let (named, statement, start) = (binding.catlet, run.statement, catlet::start(run.statement));
        let outer_route = self.catlet_routes.iter().find(|route| self.is_nested && route.catlet.name == named.name);
        let outer_nodes = outer_route.map(|route| route.nodes.clone());
        if let Some(Some(nodes)) = outer_nodes {
            return Ok(Offered::Passed(Some(nodes)));
        }
        let Some((verb, capability)) = binding.classify_statement(statement, plan)? else {
            return Ok(Offered::Passed(None));
        };
        let (user, schema) = (context.user.into(), context.schema.unwrap_or_default().into());
        let told = Arc::new(guest::Statement { sql: catlet::text_of(statement, start), verb, user, schema });
        let mut subject = Subject { statement, context, plan, variables: self.variables.clone(), select: None };
        let plugin = started(named).await?;
        let decision = plugin.route(&told, &mut subject).await.map_err(plugin_failed)?;
        let targets = match decision.map_err(|error| host::reported(&named.name, error, self.results_charset()))? {
            Decision::Decline => return Ok(self.record_route(named, None)),
            _ if capability == Capability::Decline => {
                return Err(binding.refuse_statement(statement, "route or answer"));
            }
            Decision::Forward(targets) if targets.iter().all(|target| target.sql.is_none()) => {
                let nodes = catlet::resolve_nodes(context, targets.iter().map(|target| target.node.as_str()));
                return Ok(self.record_route(named, Some(nodes.map_err(|error| blamed(&named.name, error))?)));
            }
            Decision::Forward(targets) => Some(targets),
            Decision::Take => None,
        };
        // The proxy's own query for a statement that the Catlet has declined.
        if outer_nodes.is_some() {
            return Ok(Offered::Passed(None));
        }
        if capability != Capability::Answer || self.is_nested {
            return Err(binding.refuse_statement(statement, "answer"));
        }
        if let Some(caller) = &self.catlet {
            let what = format_args!("a query of Catlet `{}` that Catlet `{}` would answer", caller.name, named.name);
            return Err(SqlError::unsupported(what, "leave out the hint, or unbind the table"));
        }
        let outcome = match start {
            0 => Box::pin(self.answer(named, &told, &mut subject, targets, sink)).await?,
            _ => self.explain_answer(named, &told, targets, sink).await?,
        };
        Ok(Offered::Answered(outcome))
    }

    fn record_route(&mut self, catlet: &Arc<NamedCatlet>, nodes: Option<Vec<NodeId>>) -> Offered {
        if !self.is_nested {
            self.catlet_routes.push(CatletRoute { catlet: catlet.clone(), nodes: nodes.clone() });
        }
        Offered::Passed(nodes)
    }

    async fn explain_answer(
        &self,
        named: &NamedCatlet,
        told: &guest::Statement,
        targets: Option<Vec<Target>>,
        sink: &mut dyn Sink,
    ) -> Result<Outcome, SqlError> {
        let charset = self.results_charset();
        let targets = targets.unwrap_or_else(|| vec![Target { node: String::new(), sql: None }]);
        let texts = targets
            .iter()
            .map(|Target { node, sql }| [node, sql.as_ref().unwrap_or(&told.sql)].map(|text| charset.encode(text)));
        let texts: Vec<_> = texts.collect();
        explanation(named, texts.iter().map(|[node, sql]| vec![None, Some(&node[..]), Some(&sql[..])]), sink).await
    }
}

/// EXPLAIN's rows, with the Catlet's name before each plan.
async fn explanation<'a>(
    named: &NamedCatlet,
    rows: impl Iterator<Item = Vec<Option<&'a [u8]>>>,
    sink: &mut dyn Sink,
) -> Result<Outcome, SqlError> {
    let row = |cells: Vec<Option<&[u8]>>| {
        let then = cells[0].map(|plan| format!(", {}", String::from_utf8_lossy(plan))).unwrap_or_default();
        let plan = format!("Catlet ({}){then}", named.name);
        row_of([Some(plan.as_bytes())].iter().chain(&cells[1..]).copied())
    };
    emit(sink, &["plan", "node", "sql"].map(|label| (label, ResultColumn::TEXT)), rows.map(row).collect()).await
}

async fn started(named: &Arc<NamedCatlet>) -> Result<&Catlet, SqlError> {
    if !named.is_started() {
        let named = named.clone();
        let compiled = tokio::task::spawn_blocking(move || drop(named.get())).await;
        compiled.map_err(|error| SqlError::own(code::UNKNOWN, error))?;
    }
    named.get().map_err(plugin_failed)
}

/// An error that a Catlet brought about, with the Catlet's name in it.
fn blamed(name: &str, error: SqlError) -> SqlError {
    let cause = error.message.strip_prefix(b"shardcat: ").unwrap_or(&error.message);
    SqlError { message: [format!("shardcat: plugin `{name}` failed: ").as_bytes(), cause].concat(), ..error }
}
