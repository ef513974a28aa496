use std::fs;
use std::time::{Duration, Instant};

use shardcat_tests::{Authority, Bed, Client, Servers, Setup, TEST_TIMEOUT};

const ORDERS: &str = "schemas.shop.tables.orders = { nodes = ['dn0', 'dn1'], key = 'id', plugin = 'mod' }";

#[test]
fn clients_use_tls_and_see_a_renewed_certificate() {
    let (old, new) = (Authority::default(), Authority::default());
    let served = old.issue("127.0.0.1");
    let mut bed = Bed::new(&format!("server.tls = {{ {} }}\n{ORDERS}", served.toml()));
    let mut client = Client::connect(old.trusted_by(bed.proxy().opts()));
    client.run("CREATE TABLE orders (id INT PRIMARY KEY, note LONGTEXT)");
    let long = "x".repeat(17 << 20);
    client.run(format!("INSERT INTO orders VALUES (1, '{long}')"));
    assert!(client.value("SELECT note FROM orders") == long);
    for opts in [bed.proxy().opts(), bed.proxy().admin_opts()] {
        assert_eq!(Client::try_connect(opts).err().map(|refusal| refusal.code), Some(3159));
    }
    assert!(bed.cli(&["plugin", "list"]).failed().contains("without TLS"));
    assert!(bed.cli(&["plugin", "list", "--admin-ca", old.ca.to_str().unwrap()]).ok().contains("orders"));

    let renewed = new.issue("127.0.0.1");
    let until = |what: &str, holds: &dyn Fn() -> bool| {
        let started = Instant::now();
        while !holds() {
            assert!(started.elapsed() < TEST_TIMEOUT, "{what}");
            std::thread::sleep(Duration::from_millis(100));
        }
    };
    fs::copy(&renewed.certificate, &served.certificate).unwrap();
    until("half a renewal is reported, and the old pair serves", &|| {
        Client::connect(old.trusted_by(bed.proxy().opts()));
        bed.log().contains("keeping the previous TLS certificate")
    });
    fs::copy(&renewed.key, &served.key).unwrap();
    until("the new pair serves", &|| Client::try_connect(new.trusted_by(bed.proxy().opts())).is_ok());
    assert_eq!(client.value("SELECT id FROM orders"), "1");

    bed.serve(&format!("server.tls = {{ {}, required = false }}\n{ORDERS}", served.toml()));
    assert_eq!(bed.client().value("SELECT id FROM orders"), "1");
}

#[test]
fn servers_are_verified_and_may_demand_a_certificate() {
    let (authority, stranger) = (Authority::default(), Authority::default());
    let options = authority.server_options("db.example");
    let options = options.each_ref().map(String::as_str);
    let mut bed = Setup { servers: Servers::Private(1), options: &options, ..Setup::default() }.without_proxy();
    bed.node("dn0").run("CREATE USER strict IDENTIFIED BY 'pw' REQUIRE X509; GRANT ALL ON *.* TO strict");
    let identity = authority.issue("proxy.example").toml();
    let config = |tls: &str| format!("groups.g0 = {{ user = 'strict', password = 'pw', tls = {tls} }}\n{ORDERS}");

    bed.serve(&config(&format!("{{ ca = {:?}, name = 'db.example', {identity} }}", authority.ca)));
    // Makes MySQL ask for the password in full.
    bed.node("dn0").run("FLUSH PRIVILEGES");
    bed.load("CREATE TABLE orders (id INT PRIMARY KEY, note LONGTEXT)");
    bed.same("INSERT INTO orders VALUES (1, REPEAT('x', 1000000)), (2, 'y')");
    bed.same("SELECT * FROM orders ORDER BY id");
    assert!(bed.client().rows("SHOW STATUS LIKE 'Ssl_version'")[0][1].starts_with("TLSv1."));

    for (tls, cause) in [
        (format!("{{ ca = {:?}, {identity} }}", authority.ca), "not valid for name"),
        (format!("{{ ca = {:?}, name = 'db.example', {identity} }}", stranger.ca), "invalid peer certificate"),
        ("true".to_owned(), "UnknownIssuer"),
        ("false".to_owned(), "Access denied"),
    ] {
        let message = match bed.try_serve(&config(&tls)) {
            Ok(()) => bed.client().error("SELECT 1").message,
            Err(error) => format!("{error:#}"),
        };
        assert!(message.contains(cause), "{tls}: {message}");
    }
}

#[test]
fn unusable_files_are_named_before_serving() {
    let authority = Authority::default();
    let (one, other) = (authority.issue("one"), authority.issue("other"));
    let mut bed = Setup::default().without_proxy();
    for (certificate, key, cause) in [
        (&one.certificate, &other.key, "other.key"),
        (&one.key, &one.key, "holds no certificate"),
        (&one.certificate, &one.certificate, "holds no unencrypted private key"),
    ] {
        let error = bed.try_serve(&format!("server.tls = {{ certificate = {certificate:?}, key = {key:?} }}"));
        let message = format!("{:#}", error.unwrap_err());
        assert!(message.contains(cause) && message.contains("shardcat.toml:"), "{message}");
    }
    for path in [&one.certificate, &one.key] {
        fs::write(path, format!("\u{feff}{}", fs::read_to_string(path).unwrap().replace('\n', "\r\n"))).unwrap();
    }
    bed.serve(&format!("server.tls = {{ {} }}", one.toml()));
}
