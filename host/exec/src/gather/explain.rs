//! A Gather's steps, without running them.

use shardcat_plan::gather::{Form, GatherCache};
use shardcat_wire::SqlError;

use super::Fetched;
use super::budget::QUERY_ROWS;
use crate::Session;
use crate::run::{Job, Run};

impl Session {
    /// Each shard that may be read is listed. The keys of a step before it can spare it, or let its rows stay.
    pub(crate) async fn explain_gather(
        &mut self,
        plans: &GatherCache,
        run: Run<'_>,
    ) -> Result<Vec<(String, Job)>, SqlError> {
        let mut gathering = self.prepare_gather(plans, run).await?;
        let (plan, mut steps) = (gathering.plan.clone(), Vec::new());
        while let Some(wave) = gathering.next_wave() {
            let mut done = Vec::new();
            for position in wave {
                let input = &plan.inputs[position];
                let sources = input.keys.iter().filter(|source| gathering.can_narrow(source));
                let sources: Vec<_> = sources.map(|source| plan.inputs[source.input].alias.as_str()).collect();
                let fetch = self.plan_fetch(&gathering, position, b"", QUERY_ROWS + 1).await?;
                let stays = gathering.stays(input, &fetch);
                let what = match input.form {
                    _ if stays.is_some() => "keys",
                    Form::Rows { .. } => "rows",
                    Form::First(_) => "first rows",
                    Form::Groups => "groups",
                };
                let matching =
                    if sources.is_empty() { String::new() } else { format!(" that match {}", sources.join(", ")) };
                let is_fetched =
                    stays.is_none() || ((input.is_filtered || !sources.is_empty()) && gathering.is_awaited(position));
                gathering.visited.extend(fetch.jobs[0].target.node());
                let name = format!("Gather ({what} of {}{matching})", input.alias);
                steps.extend(fetch.jobs.into_iter().filter(|_| is_fetched).map(|job| (name.clone(), job)));
                done.push((position, Fetched { stays, rows: is_fetched.then(Vec::new), ..Fetched::default() }));
            }
            done.into_iter().for_each(|(position, fetched)| gathering.fetched[position] = Some(fetched));
        }
        let home = gathering.home.or(gathering.visited.first().copied()).unwrap_or_default();
        steps.push(("Gather (finish)".into(), gathering.finish(home).job));
        Ok(steps)
    }
}
