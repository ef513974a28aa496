use std::net::TcpListener;

use serde_json::json;
use shardcat_config::BackendTls;
use shardcat_tests::{ADMIN, APP, Account, Authority, Bed, Client};
use shardcat_wire::rustls::{ClientConnection, StreamOwned};

use super::{browser, log_in, logged_in};

#[test]
fn only_an_administrator_on_the_consoles_own_page_gets_in() {
    let bed = Bed::new(
        "monitor.host_names = ['Proxy.test']\n\
         users.far = { password = 'far-secret', admin = true, hosts = ['10.*'] }",
    );
    let (http, port) = (browser(&bed), bed.proxy().http().port());
    assert!(bed.proxy().http().ip().is_loopback());
    let page = http.get("/");
    page.assert(200, "main.js");
    assert!(page.header("content-security-policy").starts_with("default-src 'none'; script-src 'self';"));
    assert_eq!(http.get("/main.js").header("content-type"), "text/javascript; charset=utf-8");
    http.get("/../shardcat.toml").assert(404, "no such page");

    for call in ["catalog", "admin", "locate", "sql", "logout"] {
        http.post(&format!("/api/{call}"), "{}").assert(401, "log in");
    }
    for account in [APP, Account { password: "wrong", ..ADMIN }, Account { user: "far", password: "far-secret" }] {
        log_in(&http, account).assert(403, "wrong user or password");
    }
    http.post("/api/login", "{").assert(400, "EOF");
    http.post("/api/login", " ".repeat(5000)).assert(413, "over 4096 bytes");
    assert!(log_in(&http, ADMIN).header("set-cookie").ends_with("; HttpOnly; SameSite=Strict"));

    let admin = logged_in(&bed);
    admin.post("/api/catalog", "").assert(200, r#""user":"admin""#);
    assert_eq!(admin.get("/api/catalog").header("allow"), "POST");
    for secret in ["Cookie", "X-Shardcat-Token"] {
        admin.with(secret, "").post("/api/catalog", "").assert(401, "log in");
    }
    for origin in ["", "null", "http://other.test", "http://127.0.0.1:1"] {
        admin.with("Origin", origin).post("/api/catalog", "").assert(403, "Origin");
        log_in(&http.with("Origin", origin), ADMIN).assert(403, "Origin");
    }
    for (name, status) in [("localhost", 200), ("[::1]", 200), ("PROXY.test", 200), ("localhost.other.test", 403)] {
        let named = admin.with("Host", &format!("{name}:{port}")).with("Origin", &format!("http://{name}:{port}"));
        assert_eq!([named.get("/").status, named.post("/api/catalog", "").status], [status; 2], "{name}");
    }
    admin.post("/api/logout", "").assert(200, "");
    admin.post("/api/catalog", "").assert(401, "log in");

    for _ in 0..10 {
        log_in(&http, Account { password: "a-guess", ..ADMIN }).assert(403, "wrong");
    }
    log_in(&http, ADMIN).assert(429, "try again in 60 s");
    assert_eq!(Client::try_connect(bed.proxy().admin_opts()).err().map(|refusal| refusal.code), Some(1129));
    assert!(!bed.log().contains("a-guess") && !bed.log().contains(ADMIN.password));
}

#[test]
fn the_console_follows_the_tls_setting_and_can_be_turned_off() {
    let authority = Authority::default();
    let mut bed = Bed::new(&format!("server.tls = {{ {} }}", authority.issue("127.0.0.1").toml()));
    let (http, address) = (browser(&bed), bed.proxy().http());
    assert!(bed.log().contains(&format!("https://{address}/")));
    http.get("/health").assert(200, "ok");
    log_in(&http, ADMIN).assert(403, "needs TLS");
    let trust = BackendTls { ca: Some(authority.ca.clone()), name: None, identity: None }.load().unwrap();
    let stream = StreamOwned::new(ClientConnection::new(trust, address.ip().into()).unwrap(), http.connect());
    let credentials = json!({ "user": ADMIN.user, "password": ADMIN.password }).to_string();
    let page = http.with("Origin", &format!("https://{address}")).exchange(stream, "POST /api/login", &credentials);
    assert!(page.header("set-cookie").ends_with("; Secure"));

    bed.serve("monitor.console = 'off'");
    browser(&bed).get("/health").assert(200, "ok");
    log_in(&browser(&bed), ADMIN).assert(404, "the console is off");
    bed.serve("monitor.listen = 'off'");
    assert!(!bed.log().contains("http://"));
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let error = bed.try_serve(&format!("monitor.listen = '{}'", taken.local_addr().unwrap())).unwrap_err();
    assert!(format!("{error:#}").contains("change monitor.listen"), "{error:#}");
}

#[test]
fn a_login_ends_when_its_user_could_no_longer_make_it() {
    let bed = Bed::new("users.other = { password = 'other-secret', admin = true }");
    let original = std::fs::read_to_string(bed.config()).unwrap();
    let mut other = Client::connect(bed.proxy().admin_opts().user(Some("other")).pass(Some("other-secret")));
    let mut reload = |toml: String| {
        std::fs::write(bed.config(), toml).unwrap();
        other.run("RELOAD");
    };
    for (setting, value) in [("password", "another".into()), ("admin", false.into()), ("hosts", vec!["10.*"].into())] {
        let http = logged_in(&bed);
        reload(format!("# Nothing changes.\n{original}"));
        http.post("/api/catalog", "").assert(200, "");
        let mut config: toml::Table = original.parse().unwrap();
        config["users"]["admin"].as_table_mut().unwrap().insert(setting.into(), value);
        reload(config.to_string());
        http.post("/api/catalog", "").assert(401, "log in");
        reload(original.clone());
    }
}
