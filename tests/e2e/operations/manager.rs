//! A Mycat folder with standby writers, and the commands of Mycat's manager port.

use shardcat_tests::config::write_mycat;

use super::*;

fn schema(site: &Site, balance: u8) -> String {
    let account: toml::Table = site.group.account().parse().unwrap();
    let login = format!("user={} password={}", account["user"], account["password"]);
    site.expand(&format!(
        r#"<mycat:schema xmlns:mycat="http://io.mycat/">
            <schema name="shop" dataNode="dn0"/>
            <dataNode name="dn0" dataHost="host" database="{{dn0}}"/>
            <dataHost name="host" maxCon="10" minCon="1" balance="{balance}" dbType="mysql" dbDriver="native">
                <writeHost host="m1" url="{{0}}" {login}><readHost host="s1" url="{{1}}" {login}/></writeHost>
                <writeHost host="m2" url="{{2}}" {login}/>
            </dataHost>
        </mycat:schema>"#
    ))
}

#[test]
fn mycat_scripts_keep_working() {
    let mut site = Site::without_proxy();
    site.bed.serve_mycat(&[
        ("schema.xml", &schema(&site, 0)),
        ("rule.xml", r#"<mycat:rule xmlns:mycat="http://io.mycat/"/>"#),
    ]);
    let (mut admin, mut client) = (site.bed.admin(), site.bed.client());
    wait_for_shares(&mut client, &[0]);
    for (balance, command, readers) in
        [(1, "reload @@config", &[1, 2][..]), (2, "RELOAD @@CONFIG_ALL;", &[0, 1, 2]), (3, "reload @@config_all", &[1])]
    {
        write_mycat(&site.bed.scratch, &site.bed.backends, &[("schema.xml", &schema(&site, balance))]);
        admin.run(command);
        wait_for_shares(&mut client, readers);
    }
    admin.run("rollback @@config");
    wait_for_shares(&mut client, &[0, 1, 2]);

    assert!(admin.column("show @@help").iter().any(|command| command.contains("@@datasource")));
    assert!(admin.value("show @@version").contains("shardcat"));
    assert_eq!(admin.column("show @@database"), ["shop"]);
    let node = record(&mut admin, "show @@datanode", "NAME", "dn0");
    assert_eq!([&node["DATHOST"], &node["INDEX"], &node["SIZE"]], [&site.bed.backends.expand("host/{dn0}"), "0", "10"]);
    let port = |index| site.group.address(index).port().to_string();
    assert_eq!(record(&mut admin, "show @@datasource", "PORT", &port(0))["W/R"], "W");
    assert_eq!(record(&mut admin, "show @@datasource", "PORT", &port(1))["W/R"], "R");
    assert_eq!(record(&mut admin, "show @@heartbeat", "PORT", &port(2))["RS_CODE"], "1");

    admin.run("reload @@sqlslow=50");
    client.run("SELECT SLEEP(0.06) FROM place");
    client.run("BEGIN; INSERT INTO events VALUES (1)");
    for what in ["server", "backend", "session", "sql", "sql.slow", "sql.high", "sql.sum"] {
        assert!(!admin.rows(format!("show @@{what}")).is_empty(), "{what}");
    }
    let id = client.driver().id().to_string();
    assert_eq!(record(&mut admin, "show @@connection", "Id", &id)["User"], "app");
    admin.run(format!("kill @@connection {id}"));
    wait_until("the client is gone", || client.ask("SELECT 1").error.is_some());
    assert!(site.server(0).rows("SELECT id FROM events FOR UPDATE").is_empty());

    for (command, status) in [("offline", "OFF"), ("online", "ON")] {
        admin.run(command);
        assert_eq!(records(&mut admin, "show @@server")[0]["STATUS"], status);
    }

    // As with Mycat's two masters, the standby is writable all along.
    site.server(2).run("SET GLOBAL read_only = 0");
    admin.run("switch @@datasource host:1");
    site.bed.client().run("INSERT INTO events VALUES (2)");
    assert_eq!([0, 2].map(|server| site.server(server).rows("SELECT id FROM events").len()), [0, 1]);
    assert_eq!(record(&mut admin, "show @@datanode", "NAME", "dn0")["INDEX"], "1");
    admin.error("switch @@datasource host:7");
}
