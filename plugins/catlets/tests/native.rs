//! The small Catlets against the SDK's fake host. The end-to-end tests compare all of them with real servers.

use shardcat_catlets::hello_join::HelloJoin;
use shardcat_catlets::tenant_route::TenantRoute;
use shardcat_sdk::catlet::{Catlet, Column, Decision, FakeHost, Setup, Statement, Target, Value};

#[test]
fn hello_join_appends_each_match() {
    let catlet: HelloJoin = Setup::default().property("table", "news").build().unwrap();
    let mut host = FakeHost::default()
        .answer("SELECT `title` FROM `news` WHERE `id` = ?", &[Column::text("title")], &["a", "NULL"])
        .answer("SELECT id, name", &[Column::integer("id"), Column::text("name")], &["7|x"]);
    catlet.process(&Statement::select("SELECT id, name FROM t"), &mut host).unwrap();
    assert_eq!(host.reply(), ["7|x|a", "7|x|NULL"]);
    assert_eq!(host.queries.last().unwrap().1, [Value::Decimal("7".into())]);
}

fn tenants(pins: &str) -> Result<TenantRoute, String> {
    Setup::with_nodes(&["dn1", "dn2"]).property("pins", pins).build()
}

#[test]
fn tenant_route_pins_only_the_named_users() {
    let route = |user: &str| {
        let statement = Statement { user: user.into(), ..Statement::select("SELECT 1 FROM t") };
        tenants("acme = dn2, zeta=dn1").unwrap().route(&statement, &mut FakeHost::default())
    };
    assert_eq!(route("acme"), Ok(Decision::Forward(vec![Target::node("dn2")])));
    assert_eq!(route("other"), Ok(Decision::Decline));
}

#[test]
fn tenant_route_refuses_wrong_pins() {
    for (pins, cause) in [("a=dn9", "no node `dn9`"), ("acme", "USER=NODE"), ("a=dn1, a=dn2", "pinned twice")] {
        assert!(tenants(pins).err().unwrap().contains(cause), "{pins}");
    }
}
