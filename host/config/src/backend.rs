//! A database server and its account, as the Mycat and TDDL readers find it.

use crate::document::{Draft, Value};
use crate::{Origin, Weights};

pub struct Backend {
    pub address: String,
    pub user: String,
    pub password: String,
    pub weights: Option<Weights>,
    /// None is RW.
    pub status: Option<String>,
    pub origin: Origin,
}

impl Backend {
    pub fn new(address: &str, user: &str, password: String, origin: &Origin) -> Self {
        Self {
            address: address.into(),
            user: user.into(),
            password,
            weights: None,
            status: None,
            origin: origin.clone(),
        }
    }

    /// The settings of the group that has this server as its primary.
    pub fn group(&self, replicas: &[Self], origin: &Origin) -> Draft {
        let mut group = self.settings("primary", true, origin);
        let replica = |replica: &Self| -> Value {
            let has_account = (&replica.user, &replica.password) != (&self.user, &self.password);
            match has_account || replica.weights.is_some() || replica.status.is_some() {
                true => replica.settings("address", has_account, &replica.origin).into(),
                false => replica.address.as_str().into(),
            }
        };
        if !replicas.is_empty() {
            group.set_list("replicas", replicas.iter().map(replica));
        }
        group
    }

    fn settings(&self, address_name: &str, with_account: bool, origin: &Origin) -> Draft {
        let mut settings = Draft::new(origin);
        settings.set_at(address_name, self.address.as_str(), &self.origin);
        settings.set_some("user", with_account.then_some(self.user.as_str()));
        settings.set_some("password", with_account.then_some(self.password.as_str()));
        settings.set_some("weights", self.weights.map(|weights| weights.to_string()));
        settings.set_some("status", self.status.clone());
        settings
    }
}
