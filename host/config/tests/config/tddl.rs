use proptest::prelude::*;
use shardcat_config::{Loaded, Placement, Problems, Sequence};

use crate::{assert_mentions, damaged, edited, folder, imported, properties, seeded, sharding};

const RULES: &str = include_str!("tddl-files/rule.xml");
/// Its passwords were encrypted by OpenSSL's Blowfish.
const RECORDS: &str = include_str!("tddl-files/records.txt");
const OLDER: &str = include_str!("tddl-files/older.xml");

fn newer(edits: &[(&str, &str)]) -> Result<Loaded, Problems> {
    let own_file = ("com.taobao.tddl.atom.app.store.c", "userName = proxy\r\n");
    imported(folder(&edited(&[("rule.xml", RULES), ("records.txt", RECORDS), own_file], edits)).path())
}

fn older(edits: &[(&str, &str)]) -> Result<Loaded, Problems> {
    imported(folder(&edited(&[("context.xml", OLDER)], edits)).path())
}

#[test]
fn groups_become_nodes_and_those_on_one_server_share_a_pool() {
    let config = newer(&[]).unwrap().config;
    let nodes: Vec<_> = config.nodes.iter().map(|node| (node.name.as_str(), node.group, &node.database[..])).collect();
    assert_eq!(nodes, [("shop_0", 0, "shop0"), ("shop_1", 1, "shop1"), ("misc", 1, "misc")]);
    let primaries: Vec<_> = config
        .groups
        .iter()
        .map(|group| (group.members[0].endpoint.port, group.members[0].endpoint.password.expose()))
        .collect();
    assert_eq!(primaries, [(4001, "correct horse"), (4003, "s3cret")]);
    assert_eq!(config.groups[0].members[1].endpoint.port, 4002);
    assert_ne!(config.users["app"].password, config.users["admin"].password);

    let Loaded { config, notes, .. } = newer(&[("encKey=our own key", "")]).unwrap();
    assert_eq!(config.groups[1].members[0].endpoint.password.expose(), "");
    assert!(notes.iter().any(|note| note.starts_with("Fill in `password`") && note.ends_with(": b.")));
}

#[test]
fn group_sequences() {
    let beans = r#"
        <bean id="dao" class="com.taobao.tddl.client.sequence.impl.GroupSequenceDao" init-method="init">
          <property name="dbGroupKeys"><list><value>misc</value><value>old-OFF</value><value>shop_1</value></list></property>
          <property name="dscount" value="4"/><property name="innerStep" value="500"/>
          <property name="tableName" value="ids"/>
        </bean>
        <bean id="orderIds" class="com.taobao.tddl.client.sequence.impl.GroupSequence" init-method="init">
          <property name="sequenceDao" ref="dao"/><property name="name" value="order_id"/>
        </bean></beans>"#;
    let config = newer(&[("</beans>", beans)]).unwrap().config;
    let Sequence::Group(group) = &config.sequences["ORDER_ID"] else { panic!("{:?}", config.sequences) };
    assert_eq!(group.slots, [Some(2), None, Some(1), None]);
    assert_eq!((group.block, &group.table[..], &group.row[..]), (500, "ids", "order_id"));
}

#[test]
fn named_rules() {
    let config = newer(&[]).unwrap().config;
    let store = &config.schemas["store"];
    assert_eq!(store.default_node, Some(2));
    assert_eq!(store.tables["notes"].placement, Placement::Plain(1));
    assert_eq!(store.tables["cities"].placement, Placement::Global(vec![0, 1, 2]));
    let (orders, bills) = (sharding(&config, "orders"), sharding(&config, "bills"));
    assert_eq!((&orders.nodes[..], orders.key.join(","), orders.allow_full_scan), (&[0, 1][..], "id".into(), false));
    assert_eq!(
        properties(&config, "orders"),
        [
            "db_pattern=shop_{0}",
            "db_rules=(#ID,1,4#.longValue() % 4).intdiv(2)",
            "table_pattern=orders_{0000}",
            "table_rules=#id,1,4#.longValue() % 4"
        ]
    );
    assert_eq!((bills.key.join(","), bills.allow_full_scan), ("buyer,code".into(), true));
    assert_eq!(
        bills.function.properties["db_rules"],
        "#buyer,1,2#.longValue() % 2\ndef last = #code,1,2#.longValue() & 1; if (last == 0) return \"0\"; return \"1\""
    );
}

#[test]
fn numbered_rules_are_rewritten_to_give_names() {
    let config = older(&[]).unwrap().config;
    assert!(sharding(&config, "orders").allow_full_scan);
    assert_eq!(
        properties(&config, "orders"),
        [
            "db_pattern=db{00}",
            "db_rules=(#id#.longValue() % 4).intdiv(2)",
            "table_pattern=orders_{00}",
            "table_rules=1 + ((#id#.longValue() % 4).intdiv(2)) * 2 + (#id#.longValue() % 2)",
            "topology=db00=orders_01,orders_02\ndb01=orders_03,orders_04"
        ]
    );
    let config =
        older(&[("db00,db01", "db01,db00"), ("throughAllDB:[_01-_04]", "resetForEachDB:[_0-_1]")]).unwrap().config;
    assert_eq!(
        properties(&config, "orders"),
        [
            "db_rules=def position = (#id#.longValue() % 4).intdiv(2); \
             if (position == 0) return 'db01'; if (position == 1) return 'db00'; return ''",
            "table_pattern=orders_{0}",
            "table_rules=#id#.longValue() % 2",
            "topology=db01=orders_0,orders_1\ndb00=orders_0,orders_1"
        ]
    );
}

#[test]
fn refusals() {
    for (old, new, expected) in [
        ("allowFullTableScan", "extraPackages", "rule.xml:38: property `extraPackages` cannot be translated"),
        ("value-ref=\"orders\"", "value-ref=\"order\"", "there is no bean `order`"),
        ("shop_{0}", "store_{0}", "matches no group"),
        ("shop_{0}", "${groups}", "placeholder"),
        ("MYSQL", "ORACLE", "not supported"),
        ("dbStatus=RW", "dbStatus=NA", "no member of group `shop_0` takes writes"),
        ("global.b", "global.bb", "there is no record com.taobao.tddl.atom.global.b"),
        ("minPoolSize=1", "connectionInitSql=SET x=1", "cannot be honoured"),
    ] {
        assert_mentions(&newer(&[(old, new)]).unwrap_err(), expected);
    }
    assert_mentions(&older(&[("_04]", "_05]")]).unwrap_err(), "equal shares");
    assert_mentions(&imported(folder(&[("rule.xml", RULES)]).path()).unwrap_err(), "where the databases are");
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn damaged_files_get_a_reason_or_load(rules in damaged(RULES), records in damaged(RECORDS), old in damaged(OLDER)) {
        let results = [newer(&[(RULES, &rules)]), newer(&[(RECORDS, &records)]), older(&[(OLDER, &old)])];
        for problems in results.into_iter().filter_map(Result::err) {
            prop_assert!(!problems.0.is_empty() && !problems.to_string().contains("hunter"), "{}", problems);
        }
    }
}
