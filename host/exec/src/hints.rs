//! Routing hints. They narrow where a statement runs; it is still parsed, and its grants are still checked.

use shardcat_plan::routing::Pin;
use shardcat_plan::{Context, syntax_error};
use shardcat_sql::{Hint, Statement, quote};
use shardcat_wire::{SqlError, code};

use crate::Session;
use crate::run::Run;

impl Session {
    pub(crate) async fn follow_hint<'a>(
        &mut self,
        hint: &'a Hint,
        run: Run<'_>,
        context: &mut Context<'a>,
    ) -> Result<Option<Pin>, SqlError> {
        let pin = match hint {
            Hint::Side(_) | Hint::Schema(_) | Hint::Catlet(_) => return Ok(None),
            Hint::Node { name, renames } => Pin::to_node(*context, name, renames.as_ref())?,
            Hint::Like(sql) => self.pin_like(sql, true, run, *context).await?,
            Hint::Condition { table, condition } => {
                let charset = run.statement.dialect.charset;
                let sql = [
                    b"SELECT 1 FROM ",
                    &quote::qualified(&[table], charset)[..],
                    b" WHERE ",
                    &charset.encode(condition),
                ]
                .concat();
                self.pin_like(&sql, false, run, *context).await?
            }
        };
        (context.node, context.is_pinned) = (pin.only_node(), true);
        Ok(Some(pin))
    }

    async fn pin_like(
        &mut self,
        sql: &[u8],
        whole_nodes: bool,
        run: Run<'_>,
        context: Context<'_>,
    ) -> Result<Pin, SqlError> {
        let (statement, _) = Statement::lex(sql, &run.statement.dialect).map_err(syntax_error)?;
        let plan = self.plan(&statement, context)?;
        let routing = plan.routing().filter(|routing| !routing.references.is_empty());
        let routing = routing.ok_or_else(|| SqlError::own(code::SYNTAX, "the statement in the hint names no table"))?;
        let targets = self.targets(&plan, routing, Run { statement: &statement, ..run }).await?;
        Ok(Pin::like(routing, &targets, whole_nodes))
    }
}
