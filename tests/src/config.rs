//! The configuration files that a test's proxy is given.

use std::fs;
use std::path::PathBuf;

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use shardcat_testbed::Scratch;
use toml::{Table, Value};

use crate::backends::Backends;
use crate::proxy::{ADMIN, APP, SCHEMA};

/// Writes the usual listeners, users, groups, nodes and schema, with `toml` laid over them key by key.
pub fn write_toml(scratch: &Scratch, backends: &Backends, toml: &str) -> PathBuf {
    let base = format!(
        "[server]\nlisten = '127.0.0.1:0'\nadmin_listen = '127.0.0.1:0'\nstate_dir = {state}\n\
         [users.{app}]\npassword = '{app_password}'\nschemas = ['{SCHEMA}']\n\
         [users.{admin}]\npassword = '{admin_password}'\nadmin = true\n\
         [schemas.{SCHEMA}]\ndefault_node = 'dn0'\n{backends}",
        state = Value::from(scratch.path().join("state").display().to_string()),
        app = APP.user,
        app_password = APP.password,
        admin = ADMIN.user,
        admin_password = ADMIN.password,
        backends = backends.toml(),
    );
    let parse = |text: &str| text.parse::<Table>().unwrap_or_else(|error| panic!("{error}"));
    let mut config = parse(&base);
    overlay(&mut config, parse(&backends.expand(toml)));
    scratch.write("shardcat.toml", config.to_string()).expect("a writable folder")
}

/// The batch sizes of the default join Catlet, which are its properties, shrunk by `seed`.
pub fn shrink_share_join(seed: u64) -> String {
    let mut random = SmallRng::seed_from_u64(seed);
    let [rows, bytes, factor] = [16, 400, 2].map(|maximum| random.random_range(1..=maximum));
    format!(
        "catlets.share-join.properties = {{ batch_rows = {rows}, batch_bytes = {bytes}, probe_factor = {factor} }}\n"
    )
}

pub fn overlay(base: &mut Table, over: Table) {
    for (key, value) in over {
        match (base.get_mut(&key), value) {
            (Some(Value::Table(base)), Value::Table(over)) => overlay(base, over),
            (_, value) => drop(base.insert(key, value)),
        }
    }
}

/// Writes a Mycat folder. Unless `files` has a `server.xml`, it gets one with the usual listeners and users.
pub fn write_mycat(scratch: &Scratch, backends: &Backends, files: &[(&str, &str)]) -> PathBuf {
    let users = [(ADMIN, true), (APP, false)].map(|(account, is_admin)| {
        format!(
            r#"<user name="{}" defaultAccount="{is_admin}">
                <property name="password">{}</property><property name="schemas">{SCHEMA}</property>
            </user>"#,
            account.user, account.password
        )
    });
    let server = format!(
        r#"<mycat:server xmlns:mycat="http://io.mycat/">
            <system>
                <property name="bindIp">127.0.0.1</property>
                <property name="serverPort">0</property><property name="managerPort">0</property>
            </system>
            {}
        </mycat:server>"#,
        users.concat()
    );
    fs::create_dir_all(scratch.path().join("conf")).expect("a writable folder");
    for (name, text) in [("server.xml", &*server)].iter().chain(files) {
        scratch.write(&format!("conf/{name}"), backends.expand(text)).expect("a writable folder");
    }
    scratch.path().join("conf")
}
