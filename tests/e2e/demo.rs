//! The demo, used as its own output says.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::process::Command;

use anyhow::{Context, Result};
use mysql_async::Opts;
use rustix::process::Signal;
use shardcat_testbed::{Scratch, client_opts};
use shardcat_tests::{Client, Http, TEST_TIMEOUT, install, run, shardcat};

#[test]
fn the_printed_commands_work_and_ctrl_c_leaves_nothing() -> Result<()> {
    // Any download happens here, outside the time limit.
    install();
    let scratch = Scratch::new()?;
    let temporary = scratch.path().join("it's temporary");
    fs::create_dir(&temporary)?;
    // If this fails, something else holds the port, which serves as well.
    let _taken = TcpListener::bind("127.0.0.1:8066");
    let mut demo = scratch.spawn(shardcat().arg("demo").env("TMPDIR", &temporary), "demo.log")?;
    demo.wait_for_line("Press Ctrl-C", TEST_TIMEOUT)?;

    let tour = demo.log();
    let commands: Vec<&str> = tour.lines().filter_map(|line| line.strip_prefix("    ")).collect();
    let outputs: Vec<String> = commands.iter().map(|line| run(Command::new("sh").args(["-c", line])).ok()).collect();
    let [_, totals, before, _, after] = &outputs[..] else { panic!("five commands were expected:\n{tour}") };
    assert!(totals.contains("\n200\t"), "{totals}");
    assert!(before.contains("dn1") && !before.contains("dn3"), "{before}");
    assert!(after.contains("dn3") && !after.contains("dn1") && after.ends_with("\n201\n"), "{after}");

    let config: toml::Table =
        fs::read_to_string(demo.wait_for_line("Its configuration is ", TEST_TIMEOUT)?)?.parse()?;
    let text = |value: &toml::Value| value.as_str().expect("text").to_owned();
    let (server, groups) = (&config["server"], &config["groups"]);
    let admin = Opts::from_url(commands[3].rsplit(' ').next().context("an admin address")?)?;
    let opts = client_opts(text(&server["listen"]).parse()?, "demo", admin.pass().context("a password")?);
    let mut client = Client::connect(opts.db_name(Some("shop")));
    for id in (1..=200).chain([1003]) {
        assert_eq!(client.value(format!("SELECT id FROM orders WHERE id = {id}")), id.to_string());
    }
    let second = &groups["second"];
    let second = client_opts(text(&second["primary"]).parse()?, &text(&second["user"]), &text(&second["password"]));
    assert_eq!(Client::connect(second).column("SELECT id FROM shop_3.orders"), ["1003"]);

    // Customers and orders are sharded on different keys, so their join crosses shards.
    for start in (2000..102_000).step_by(20_000) {
        let format_rows =
            |format_row: fn(usize) -> String| (start..start + 20_000).map(format_row).collect::<Vec<_>>().join(",");
        client.run(format!("INSERT INTO customers VALUES {}", format_rows(|id| format!("({id}, '', 'Bern')"))));
        client.run(format!(
            "INSERT INTO orders VALUES {}",
            format_rows(|id| format!("({id}, {}, 1, 2)", 2000 + id * 7 % 100_000))
        ));
    }
    let join = "SELECT COUNT(*), SUM(city = 'Bern') FROM orders JOIN customers ON customers.id = customer_id";
    assert_eq!(client.rows(join), [["100201", "100000"]]);

    let console = demo.wait_for_line("The web console is at http://", TEST_TIMEOUT)?;
    Http::new(console.split('/').next().context("an address")?.parse()?).get("/").assert(200, "shardcat");

    demo.signal(Signal::INT)?;
    demo.finish(TEST_TIMEOUT)?;
    assert_eq!(fs::read_dir(&temporary)?.count(), 0);
    for address in
        [&server["listen"], &server["admin_listen"], &groups["first"]["primary"], &groups["second"]["primary"]]
    {
        assert!(TcpStream::connect(text(address)).is_err(), "{address} is still open");
    }
    Ok(())
}
