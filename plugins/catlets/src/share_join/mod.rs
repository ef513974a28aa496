//! ShareJoin: joins two tables on one equality, wherever their rows are.
//!
//! It streams one table, the driver, and looks up each batch of its keys in the other. Filters, projections and
//! sorting are the servers' work, and so is comparing any keys but integers.

mod grid;
mod keys;
mod output;
mod plan;
mod run;

use shardcat_sdk::catlet::{Catlet, Decision, Host, Outcome, Result, Setup, Statement};

use plan::Plan;
use run::Limits;

pub struct ShareJoin {
    limits: Limits,
}

impl Catlet for ShareJoin {
    fn configure(setup: &Setup) -> shardcat_sdk::Result<Self> {
        let get_number = |name, maximum, default| setup.properties.number(name, 1..=maximum, Some(default));
        let limits = Limits {
            batch_rows: get_number("batch_rows", 1 << 16, 8192)? as usize,
            batch_bytes: get_number("batch_bytes", 8 << 20, 4 << 20)? as usize,
            probe_factor: get_number("probe_factor", 1000, 8)?.into(),
        };
        Ok(Self { limits })
    }

    fn route(&self, _statement: &Statement, host: &mut impl Host) -> Result<Decision> {
        Ok(if host.analyze().as_ref().and_then(Plan::new).is_some() { Decision::Take } else { Decision::Decline })
    }

    fn process(&self, _statement: &Statement, host: &mut impl Host) -> Result<Outcome> {
        let select = host.analyze();
        let plan = select.as_ref().and_then(Plan::new).ok_or("it cannot answer this statement exactly")?;
        run::join(&plan, self.limits, host).map(|found_rows| Outcome { affected_rows: found_rows, insert_id: 0 })
    }
}
