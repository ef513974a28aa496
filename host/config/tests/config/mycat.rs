use proptest::prelude::*;
use shardcat_config::{Config, Loaded, Origin, Placement, PluginRef, Problems, Sequence, TextKeys, Verb, load};

use crate::{assert_mentions, damaged, edited, folder, imported, properties, seeded, sharding};

const SCHEMA: &str = include_str!("mycat-files/schema.xml");
const SERVER: &str = include_str!("mycat-files/server.xml");
const FILES: &[(&str, &str)] = &[
    ("schema.xml", SCHEMA),
    ("server.xml", SERVER),
    ("rule.xml", include_str!("mycat-files/rule.xml")),
    ("ranges.txt", "# '''\\ \"\"\"\n0-1K=0\n1K1-1M=1\n"),
];
const MOD: &str = r#"PartitionByMod"><property name="count">4</property>"#;

fn without_paths(mut config: Config) -> Config {
    config.server.state_dir = config.server.state_dir.file_name().unwrap().into();
    let tables = config.schemas.values_mut().flat_map(|schema| schema.tables.values_mut());
    tables.for_each(|table| table.origin = Origin::default());
    config
}

/// Loads a folder, and checks that its imported TOML loads to the same model.
fn read_files(files: &[(&str, impl AsRef<[u8]>)]) -> Result<Loaded, Problems> {
    let folder = folder(files);
    let direct = load(folder.path())?;
    let config = without_paths(direct.config);
    assert_eq!(without_paths(imported(folder.path()).unwrap().config), config);
    Ok(Loaded { config, ..direct })
}

fn read(edits: &[(&str, &str)], more: &[(&str, &str)]) -> Result<Config, Problems> {
    read_files(&edited(&[FILES, more].concat(), edits)).map(|loaded| loaded.config)
}

fn property(name: &str, value: &str) -> String {
    format!("<property name=\"{name}\">{value}</property>")
}

fn with_system(name: &str, value: &str) -> Result<Config, Problems> {
    read(&[("</system>", &(property(name, value) + "</system>"))], &[])
}

#[test]
fn hosts_and_nodes() {
    let config = read(&[], &[]).unwrap();
    let nodes: Vec<_> =
        config.nodes.iter().map(|node| format!("{} {} {}", node.name, node.group, node.database)).collect();
    assert_eq!(nodes, ["dn1 0 shop0", "dn2 0 shop1", "dn3 1 shop0", "dn4 1 shop1", "spare 0 misc"]);
    let (east, west) = (&config.groups[0], &config.groups[1]);
    assert_eq!((east.members[0].endpoint.port, east.max_connections, west.members[0].endpoint.port), (4001, 200, 4004));
    let replicas: Vec<_> = east.members[1..]
        .iter()
        .map(|member| &member.endpoint)
        .map(|replica| (replica.port, replica.password.expose()))
        .collect();
    assert_eq!(replicas, [(4002, "hunter6"), (4003, "hunter7")]);

    let failed_over = read(&[], &[("dnindex.properties", "#update\r\neast=1\r\nwest = 0\r\n")]).unwrap();
    assert_eq!(failed_over.groups[0].members[0].endpoint.port, 4003);
    assert_mentions(&read(&[], &[("dnindex.properties", "\neast=2")]).unwrap_err(), "dnindex.properties:2");
}

#[test]
fn tables() {
    let config = read(&[], &[]).unwrap();
    let tables = &config.schemas["shop"].tables;
    assert_eq!(sharding(&config, "orders").nodes, [0, 1, 2, 3]);
    assert_eq!(properties(&config, "orders"), ["count=4", "mycat_release=1.6.7.6"]);
    let child = Placement::Child { parent: "items".into(), key: "item_id".into(), parent_key: "id".into() };
    assert_eq!(tables["options"].placement, child);
    assert_eq!(tables["units"].placement, Placement::Global(vec![0, 2]));
    assert_eq!(tables["clicks"].placement, Placement::Plain(4));
    let visits = sharding(&config, "visits");
    assert_eq!(visits.subtables, ["visits_0", "visits_1", "visits_2"]);
    assert_eq!((visits.allow_full_scan, visits.function.files["map"].as_str()), (false, FILES[3].1));
    assert_eq!(properties(&config, "visits"), ["mycat_release=1.6.7.6"]);

    let limit = |table: &str| (tables[table].default_limit, tables[table].default_limit_unless.as_deref());
    assert_eq!(["orders", "items", "cities"].map(limit), [(Some(100), Some("id")), (None, None), (Some(100), None)]);
    let logs = &config.schemas["logs"];
    assert_eq!((logs.default_node, logs.tables["notes"].default_limit), (Some(4), None));
}

#[test]
fn users_and_privileges() {
    let users = read(&[], &[]).unwrap().users;
    let allowed = |user: &str, table| Verb::ALL.map(|verb| u8::from(users[user].may(verb, "shop", table)));
    assert_eq!(allowed("boss", "orders"), [1, 1, 1, 1, 1]);
    assert_eq!(allowed("app", "items"), [1, 1, 0, 0, 0]);
    assert_eq!(allowed("app", "orders"), [1, 0, 1, 0, 0]);
    assert_eq!(allowed("viewer", "orders"), [1, 0, 0, 0, 0]);
    assert_eq!(users.values().map(|user| user.admin).collect::<Vec<_>>(), [true, false, false]);
    assert_eq!((users["app"].max_connections, users["app"].grants.contains_key("logs")), (Some(50), false));
    let unchecked = read(&[("check=\"true\"", "check=\"false\"")], &[]).unwrap();
    assert!(unchecked.users["app"].may(Verb::Delete, "shop", "orders"));
}

#[test]
fn a_white_list_shuts_out_everyone_else() {
    let firewall = r#"</system><firewall><whitehost>
        <host host="127.0.0.1, 10.1.%" user="boss"/><host host="127.0.0.2" user="app,boss"/>
        </whitehost><blacklist check="false"/></firewall>"#;
    let users = read(&[("</system>", firewall)], &[]).unwrap().users;
    let addresses = [[127, 0, 0, 1], [10, 1, 7, 7], [127, 0, 0, 2]];
    let allowed = |user: &str| addresses.map(|address| users[user].may_connect_from(address.into()));
    assert_eq!(["boss", "app", "viewer"].map(allowed), [[true; 3], [false, false, true], [false; 3]]);
}

/// The encrypted texts were computed by `openssl pkeyutl -sign` with Druid's default key.
#[test]
fn encrypted_passwords() {
    let user = "S2jigt3RjVkd+CRRHjaJ8YkFHHufPM7Um57Rshhpu52AnSMpv5YlimdOSPLxJKP4le9IO+zN19Hb9DW2RWah1Q==</property>\
                <property name=\"usingDecrypt\">1";
    let host = "RXjhJyfinacmLic63+7zfIxEMsPBGXnAgtdsecufE8baf3xYOSfNvodcDgqrXuViooH3LYnqYiiFEE/dJ1RS+Q==\" \
                usingDecrypt=\"1";
    let config = read(&[("hunter3", user), ("hunter5", host)], &[]).unwrap();
    assert!(config.users["app"].password.matches(b"s3cret"));
    assert_eq!(config.groups[0].members[0].endpoint.password.expose(), "p4:ss");
    assert_mentions(&read(&[("hunter4", user)], &[]).unwrap_err(), "does not decrypt to `0:viewer:PASSWORD`");
}

#[test]
fn sequences() {
    let files = [
        ("sequence_conf.properties", "\u{feff}Orders.HISIDS=\r\nOrders.MAXID=2000\r\n\r\nOrders.CURID = 1500\r\n"),
        ("sequence_db_conf.properties", "# where each is\nGLOBAL=dn3\nCOMPANY=dn9"),
        ("sequence_time_conf.properties", "WORKID=09\nDATAACENTERID=02\n"),
    ];
    let of_type = |kind: &str| read(&[("HandlerType\">2", &format!("HandlerType\">{kind}"))], &files);
    let bound = |config: &Config| config.schemas["shop"].tables["orders"].sequence.clone();

    let from_file = of_type("0").unwrap();
    assert_eq!(from_file.sequences["ORDERS"], Sequence::Blocks { node: 0, start: 1501 });
    assert_eq!(bound(&from_file).map(|it| (it.name, it.column)), Some(("ORDERS".into(), Some("ID".into()))));
    let from_database = of_type("1").unwrap();
    assert_eq!(Vec::from_iter(from_database.sequences.values()), [&Sequence::Mycat { node: 2 }]);
    assert_eq!(bound(&from_database), None);
    let from_clock = of_type("2").unwrap();
    let any = from_clock.sequence("whatever").unwrap();
    assert_eq!(from_clock.sequences[any], Sequence::Snowflake { node: 0, datacenter: 2, worker: 9 });
    assert!(of_type("3").unwrap().sequences.is_empty());
    assert_mentions(&of_type("7").unwrap_err(), "no type of sequence handler");
    assert_mentions(&with_system("sequenceHandlerType", "1").unwrap_err(), "differ");
}

#[test]
fn system_properties() {
    let Loaded { config, notes, .. } = read_files(FILES).unwrap();
    assert_eq!((config.server.listen.to_string(), config.server.admin_listen.port()), ("127.0.0.1:3307".into(), 9066));
    assert_eq!(notes.iter().map(|note| note.matches("minCon").count()).sum::<usize>(), 1);

    assert_eq!(with_system("bindIp", "127.0.0.2").unwrap().server.admin_listen.to_string(), "127.0.0.2:9066");
    assert_eq!(with_system("shardcat.timeZone", "Asia/Tokyo").unwrap().server.time_zone.unwrap(), "Asia/Tokyo");
    let older = with_system("shardcat.mycatRelease", "1.6.7.3-release").unwrap();
    assert_eq!(properties(&older, "visits"), ["mycat_release=1.6.7.3"]);
    let exact = with_system("shardcat.exactKeys", "shop.VISITS").unwrap();
    assert_eq!(
        ["visits", "orders"].map(|table| &sharding(&exact, table).text_keys),
        [&TextKeys::Exact, &TextKeys::Raw]
    );
    let wrapper = ("wrapper.conf", "wrapper.java.additional.9=-Duser.timezone=GMT+08:00\n#x=-Duser.timezone=UTC");
    assert_eq!(read(&[], &[wrapper]).unwrap().server.time_zone.unwrap(), "Etc/GMT-8");

    assert_mentions(&with_system("shardcat.timezone", "UTC").unwrap_err(), "did you mean `shardcat.timeZone`?");
    assert_mentions(&with_system("shardcat.exactKeys", "visit").unwrap_err(), "did you mean `visits`?");
    assert_mentions(&with_system("nonePasswordLogin", "1").unwrap_err(), "server.xml:8: `nonePasswordLogin`");
    assert_mentions(&with_system("sqlInterceptor", "com.example.Guard").unwrap_err(), "cannot be run");
}

#[test]
fn functions() {
    let function = |class: &str, settings: &[(&str, &str)], files: &[(&str, &str)]| {
        let settings: String = settings.iter().map(|(name, value)| property(name, value)).collect();
        read(&[(MOD, &format!("{class}\">{settings}"))], files)
    };
    let settings = [("dateFormat", "yyMMdd"), ("sBeginDate", " 050101 "), ("sEndDate", ""), ("sNaturalDay", "1")];
    let date = function("PartitionByDate", &settings, &[]).unwrap();
    assert_eq!(properties(&date, "orders")[..3], ["begin=050101", "day_of_month=true", "format=yyMMdd"]);

    let saved = [("ruledata/by-id_shop_ORDERS.properties", "0=0-102399\n")];
    let slots = function("PartitionByCRC32PreSlot", &[("count", "2")], &saved).unwrap();
    assert_eq!(sharding(&slots, "orders").function.plugin, PluginRef::Builtin("crc32-slots".into()));
    assert_eq!(sharding(&slots, "orders").function.files["map"], saved[0].1);

    let settings = [("mapFile", "e.txt"), ("type", "1"), ("defaultNode", "0")];
    let marked = [("e.txt", "\u{feff}a=1")];
    let text = function("PartitionByFileMap", &settings[..2], &marked).unwrap();
    assert_eq!(properties(&text, "orders")[0], "key_type=text");
    assert_mentions(&function("PartitionByFileMap", &settings, &marked).unwrap_err(), "e.txt:1: a byte-order mark");
}

#[test]
fn refusals() {
    let deep = "<a>".repeat(100_000);
    for (old, new, expected) in [
        ("rule=\"by-id\"", "rule=\"byid\"", "schema.xml:5: unknown tableRule `byid`\n  fix: did you mean `by-id`?"),
        ("rule=\"by-id\"", "rule=\"unused\"", "rule.xml:12: the Java class com.example.ByMoon"),
        ("rule=\"by-id\"", "", "several dataNodes and no rule"),
        ("rule=\"by-id\"", "Rule=\"by-id\"", "did you mean `rule`?"),
        ("type=\"global\"", "type=\"global\" rule=\"by-id\"", "cannot be global and have a rule"),
        ("\"dn$1-4\" rule", "\"distribute(dn$1-4)\" rule", "depended on Mycat's JVM"),
        ("\"dn$1-4\" rule", "\"dn$1-5\" rule", "unknown dataNode `dn5`"),
        ("shop$0-1", "shop$0-2", "4 name(s) for 2 host(s) of 3 database(s)"),
        ("127.0.0.1:4004", "localhost:4001", "`dn1` and `dn3`, which are the same database"),
        ("useSSL=false", "useSSL=true", "asks for TLS"),
        ("\"mysql\" dbDriver=\"jdbc\"", "\"oracle\" dbDriver=\"jdbc\"", "`oracle` servers are not supported"),
        ("</heartbeat>", "</heartbeat><connectionInitSql>SET x=1</connectionInitSql>", "cannot be honoured"),
        ("ranges.txt", "gone.txt", "rule.xml:9: cannot read"),
        ("readOnly", "readonly", "did you mean `readOnly`?"),
        ("dml=\"1010\"", "dml=\"101\"", "four digits"),
        ("</privileges>", "<dataNode name=\"dn1\" dml=\"0010\"/></privileges>", "privileges on a dataNode"),
        ("</system>", "</system><firewall><blacklist check=\"true\"/></firewall>", "blacklist cannot be honoured"),
        ("hunter8", "a&b", "schema.xml:28: invalid XML"),
        ("</system>", &deep, "nested more than 64 deep"),
    ] {
        assert_mentions(&read(&[(old, new)], &[]).unwrap_err(), expected);
    }
    let entity = [("SYSTEM \"server.dtd\"", "[<!ENTITY e SYSTEM 'ranges.txt'>]"), ("hunter2", "&e;")];
    assert_mentions(&read(&entity, &[]).unwrap_err(), "starts no standard entity");
}

#[test]
fn a_short_file_cannot_describe_a_huge_model() {
    let table =
        |number| format!("<table name='t{number}' dataNode='spare' subTables='t{number}_$1-16000' rule='by-id'/>");
    let tables: String = (0..10_000).map(table).collect();
    let problems = read(&[("<table name=\"notes\" dataNode=\"dn2\"/>", &tables)], &[]).unwrap_err();
    assert_mentions(&problems, "more than 1000000 physical tables");
}

#[test]
fn the_encoding_and_line_endings_change_nothing() {
    let schema = SCHEMA.replace("notes", "备注");
    let with_schema = |bytes: &[u8]| {
        let others = FILES[1..].iter().map(|(name, text)| (*name, text.as_bytes()));
        read_files(&others.chain([("schema.xml", bytes)]).collect::<Vec<_>>()).map(|loaded| loaded.config)
    };
    let clean = with_schema(schema.as_bytes()).unwrap();
    assert!(clean.schemas["logs"].tables.contains_key("备注"));
    let windows = format!("\u{feff}\n{schema}").replace('\n', "\r\n");
    let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let declared = schema.replace("?>", " encoding=\"gb2312\"?>");
    for bytes in [windows.as_bytes(), &utf16, &encoding_rs::GBK.encode(&declared).0] {
        assert_eq!(with_schema(bytes).unwrap(), clean);
    }
    assert_mentions(&with_schema(&encoding_rs::GBK.encode(&schema).0).unwrap_err(), "schema.xml:16: this text is not");
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_damaged_folder_gets_a_reason_or_imports_alike(schema in damaged(SCHEMA), server in damaged(SERVER)) {
        for edit in [(SCHEMA, schema.as_str()), (SERVER, server.as_str())] {
            if let Err(problems) = read(&[edit], &[]) {
                prop_assert!(!problems.0.is_empty() && !problems.to_string().contains("hunter"), "{}", problems);
            }
        }
    }

    #[test]
    fn imported_ranges_name_the_same_tables(
        prefix in "t[_0-9]{0,2}", first in 0..120usize, count in 1..15usize, width in 0..4usize,
    ) {
        let names: Vec<_> = (first..first + count).map(|number| format!("{prefix}{number:0width$}")).collect();
        let config = read(&[("visits_$0-2", &names.join(","))], &[]).unwrap();
        prop_assert_eq!(&sharding(&config, "visits").subtables, &names);
    }
}
