//! Pins tenants to their own nodes. A tenant is a user, whose statements then read and write that node alone.

use shardcat_sdk::catlet::{Catlet, Decision, Host, Result, Setup, Statement, Target};

pub struct TenantRoute {
    /// Each user's node.
    pins: Vec<(String, String)>,
}

impl Catlet for TenantRoute {
    fn configure(setup: &Setup) -> shardcat_sdk::Result<Self> {
        let mut pins: Vec<(String, String)> = Vec::new();
        for pin in setup.properties.required::<Vec<String>>("pins")? {
            let (user, node) =
                pin.split_once('=').ok_or(format!("the pin `{pin}` must be USER=NODE, as in acme=dn2"))?;
            let (user, node) = (user.trim().to_owned(), node.trim().to_owned());
            if !setup.nodes.contains(&node) {
                return Err(format!("there is no node `{node}`: use one of {}", setup.nodes.join(", ")));
            }
            if pins.iter().any(|(pinned, _)| *pinned == user) {
                return Err(format!("`{user}` is pinned twice"));
            }
            pins.push((user, node));
        }
        Ok(Self { pins })
    }

    fn route(&self, statement: &Statement, _host: &mut impl Host) -> Result<Decision> {
        Ok(match self.pins.iter().find(|(user, _)| *user == statement.user) {
            Some((_, node)) => Decision::Forward(vec![Target::node(node)]),
            None => Decision::Decline,
        })
    }
}
