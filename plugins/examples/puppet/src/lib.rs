//! A Catlet for tests. It takes the steps in its statement's comment, good or bad: `SELECT /* do DELETE ... | spin */ 1`.
//!
//! `route` takes the steps that start with `route`, and declines a statement with no steps.

use std::cell::RefCell;
use std::hint::black_box;

use shardcat_sdk::catlet::{
    Catlet, Column, Cursor, Decision, Error, Host, Level, Outcome, Result, Rows, Setup, Statement, Target, Value,
};
use wasip2::filesystem::preopens;
use wasip2::filesystem::types::{DescriptorFlags, OpenFlags, PathFlags};
use wasip2::sockets::instance_network::instance_network;
use wasip2::sockets::network::{IpAddressFamily, IpSocketAddress, Ipv4SocketAddress};
use wasip2::sockets::tcp_create_socket::create_tcp_socket;

struct Puppet {
    version: String,
    memory: RefCell<String>,
}

fn steps(statement: &Statement) -> impl Iterator<Item = &str> {
    let script = statement.sql.split_once("/*").and_then(|(_, rest)| rest.split_once("*/"));
    script.into_iter().flat_map(|(script, _)| script.split('|')).map(str::trim)
}

fn split(step: &str) -> (&str, &str) {
    step.split_once(' ').unwrap_or((step, ""))
}

/// `dn0,dn1 SQL`, where the SQL may be left out.
fn targets(text: &str) -> Vec<Target> {
    let (nodes, sql) = split(text);
    nodes.split(',').map(|node| Target { node: node.into(), sql: (!sql.is_empty()).then(|| sql.into()) }).collect()
}

fn say(host: &mut impl Host, text: &str) {
    host.send_columns(&[Column::text("said")]);
    host.send_rows(&Rows::from_iter([Some(text.as_bytes())]));
}

fn relay(host: &mut impl Host, cursor: Cursor) -> Result<()> {
    let columns = host.columns(cursor)?;
    host.send_columns(&columns);
    while let Some(rows) = host.fetch(cursor)? {
        host.send_rows(&rows);
    }
    Ok(())
}

fn recurse(depth: u64) -> u64 {
    if black_box(true) { black_box(recurse(depth + 1)) + 1 } else { depth }
}

impl Catlet for Puppet {
    fn configure(setup: &Setup) -> shardcat_sdk::Result<Self> {
        Ok(Self { version: setup.properties.text("version").unwrap_or_default().into(), memory: RefCell::default() })
    }

    fn route(&self, statement: &Statement, host: &mut impl Host) -> Result<Decision> {
        let Some(first) = steps(statement).next() else { return Ok(Decision::Decline) };
        match first.strip_prefix("route ").map(split) {
            None => Ok(Decision::Take),
            Some(("to", rest)) => Ok(Decision::Forward(targets(rest))),
            Some((verb, rest)) => self.step(verb, rest, host).map(|_| Decision::Decline),
        }
    }

    fn process(&self, statement: &Statement, host: &mut impl Host) -> Result<Outcome> {
        steps(statement).map(split).try_fold(Outcome::default(), |_, (verb, rest)| self.step(verb, rest, host))
    }
}

impl Puppet {
    fn step(&self, verb: &str, rest: &str, host: &mut impl Host) -> Result<Outcome> {
        match verb {
            "do" => return host.execute(rest, &[]),
            "try" => drop(host.execute(rest, &[])),
            "start" => drop(host.query(rest, &[])),
            "show" | "nodes" | "bind" => {
                let cursor = match verb {
                    "show" => host.query(rest, &[]),
                    "nodes" => host.query_nodes(&targets(rest), &[]),
                    _ => host.query(rest, &every_kind_of_value()),
                };
                relay(host, cursor)?;
            }
            "overtake" => {
                let cursor = host.query(rest, &[]);
                host.execute("SELECT 1", &[])?;
                relay(host, cursor)?;
            }
            "values" => {
                let values = host.values_of(rest);
                say(host, &format!("{values:?}"));
            }
            "version" => say(host, &self.version),
            "remember" => say(host, &self.memory.replace(rest.into())),
            "log" => host.log(Level::Warn, rest),
            "fail" => {
                return Err(Error {
                    code: rest.parse().unwrap_or(0),
                    state: "45000".into(),
                    message: "as told".into(),
                });
            }
            _ => misbehave(verb, rest, host)?,
        }
        Ok(Outcome::default())
    }
}

fn every_kind_of_value() -> Vec<Value> {
    vec![
        Value::Null,
        Value::Int(i64::MIN),
        Value::Uint(u64::MAX),
        Value::Real(0.1),
        Value::Decimal("-12345678901234567890.50".into()),
        Value::Text("it's \\ 猫?".into()),
        Value::Bytes(vec![0, b'\'', 0xFF]),
        Value::Cell("é".into()),
    ]
}

fn misbehave(verb: &str, rest: &str, host: &mut impl Host) -> Result<()> {
    match verb {
        "spin" => loop {
            black_box(());
        },
        "pester" => loop {
            host.analyze();
        },
        "grow" => loop {
            std::mem::forget(black_box(vec![1u8; 1 << 20]));
        },
        "recurse" => drop(black_box(recurse(0))),
        "trap" => panic!("as told"),
        "ragged" | "short" => {
            host.send_columns(&[Column::text("a"), Column::text("b")]);
            host.send_rows(&Rows { lengths: vec![1; if verb == "ragged" { 3 } else { 4 }], data: b"abc".into() });
        }
        "gush" => {
            let rows = Rows::from_iter([Some(&vec![b'x'; 1 << 20][..])]);
            host.send_columns(&[Column::text("x")]);
            loop {
                host.send_rows(&rows);
            }
        }
        "flood" => loop {
            host.execute(rest, &[]).ok();
        },
        "hoard" => loop {
            host.query(rest, &[]);
        },
        "cursor" => drop(host.fetch(99)),
        "inject" => drop(host.execute("SELECT ?", &[Value::Decimal(rest.into())])),
        "read" => open(rest).map_err(|error| format!("cannot read: {error}"))?,
        "connect" => connect(rest.parse().unwrap()).map_err(|error| format!("cannot connect: {error}"))?,
        _ => return Err(format!("no step is called `{verb}`").into()),
    }
    Ok(())
}

fn open(path: &str) -> shardcat_sdk::Result<()> {
    let (folder, _) = preopens::get_directories().pop().ok_or("no folder is granted")?;
    let file = folder.open_at(PathFlags::empty(), path, OpenFlags::empty(), DescriptorFlags::READ);
    file.map(drop).map_err(|error| error.name().into())
}

/// To a port of this machine.
fn connect(port: u16) -> shardcat_sdk::Result<()> {
    let address = IpSocketAddress::Ipv4(Ipv4SocketAddress { port, address: (127, 0, 0, 1) });
    let socket = create_tcp_socket(IpAddressFamily::Ipv4);
    socket.and_then(|socket| socket.start_connect(&instance_network(), address)).map_err(|error| error.name().into())
}

shardcat_sdk::export_catlet!(Puppet);
