//! Frozen weights, against real servers.

use std::collections::HashMap;

use mysql_async::{Conn, prelude::Queryable};
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use sha2::{Digest, Sha256};
use shardcat_placement::{Collation, Value};
use shardcat_testbed::{Flavor, Install, Server};

use crate::build;
use crate::guest::Guest;

/// Characters that collations confuse: case, accents, expansions, contractions, blanks and ignorables.
const CONFUSABLE: [&str; 10] = [
    "aAáäåeæÆ\u{301}",
    "sSßẞſ",
    " \u{a0}\u{3000}\u{2003}\0\t\u{200b}\u{ad}a",
    "lLŀ·\u{387}",
    "иИйЙ\u{306}",
    "가각\u{1100}\u{1161}\u{11a8}",
    "เแกข\u{e4d}าำ",
    "fiﬁıİIyÿüU",
    "😀😁\u{fffd}?𐐀𐐨",
    "中啊ａＡあアｱ\u{f900}\u{8c48}",
];

fn random_text(random: &mut StdRng) -> String {
    let alphabet: Vec<_> = CONFUSABLE.choose(random).unwrap().chars().collect();
    let character = |_| match random.random_range(0..12) {
        0 => ' ',
        1 => random.random_range('\0'..='\u{2fff}'),
        2 => random.random_range('\0'..='\u{2ffff}'),
        _ => *alphabet.choose(random).unwrap(),
    };
    (0..5).map(character).collect::<Vec<_>>()[..random.random_range(0..=5)].iter().collect()
}

/// The server's `=` must split the strings into the same classes as folding does.
async fn check_equality(connection: &mut Conn, collation: &Collation) {
    let (name, charset) = (collation.name(), collation.charset());
    let random = &mut StdRng::seed_from_u64(1);
    let row = |id| format!("({id}, CONVERT(_utf8mb4 X'{}' USING {charset}))", hex::encode(random_text(random)));
    let rows: Vec<_> = (0..1500).map(row).collect();
    let setup = format!(
        "DROP TABLE IF EXISTS texts; CREATE TABLE texts (id INT PRIMARY KEY, text VARCHAR(9) COLLATE {name});
        INSERT INTO texts VALUES {}",
        rows.join(",")
    );
    connection.query_drop(setup).await.unwrap();
    let classes = "SELECT a.id, a.text, (SELECT MIN(b.id) FROM texts b WHERE b.text = a.text) FROM texts a ORDER BY 1";
    let classes: Vec<(usize, String, usize)> = connection.query(classes).await.unwrap();
    let mut first_folding_alike = HashMap::new();
    for (id, text, first_equal) in &classes {
        let ours = *first_folding_alike.entry(collation.fold(text)).or_insert(*id);
        let (theirs, alike) = (&classes[*first_equal].1, &classes[ours].1);
        assert_eq!(ours, *first_equal, "{name}: {text:?} equals {theirs:?} and folds as {alike:?}");
    }
    assert!((100..rows.len()).contains(&first_folding_alike.len()), "{name}: the sample proves nothing");
}

#[tokio::test]
async fn text_folds_alike_exactly_when_the_server_finds_it_equal() {
    let install = Install::for_tests().unwrap();
    let server = Server::start(&install, &["--sql-mode="]).unwrap();
    let connection = &mut Conn::new(server.opts()).await.unwrap();
    connection.query_drop("SET NAMES utf8mb4; CREATE DATABASE folding; USE folding").await.unwrap();
    let lacking = if install.flavor == Flavor::MySql { "nopad" } else { "0900" };
    for collation in Collation::all().iter().filter(|collation| !collation.name().contains(lacking)) {
        assert_eq!(connection.query_first(collation.check_sql()).await.unwrap(), Some(true), "{collation:?}");
        check_equality(connection, collation).await;
    }

    // As if the server had changed what a name means.
    let unpadded = if install.flavor == Flavor::MySql { "utf8mb4_0900_bin" } else { "utf8mb4_nopad_bin" };
    for (name, impostor) in [("utf8mb4_unicode_ci", "utf8mb4_danish_ci"), ("utf8mb4_bin", unpadded)] {
        let sql = Collation::named(name).unwrap().check_sql().replace(name, impostor);
        assert_eq!(connection.query_first(sql).await.unwrap(), Some(false), "{impostor}");
    }
}

/// A change here would strand stored rows.
#[test]
fn the_weights_are_frozen() {
    let everything: String = ('\0'..=char::MAX).collect();
    let digests = [
        ("utf8mb4_general_ci", "46443a48fbdf0a6b"),
        ("utf8mb4_unicode_ci", "a27d0dbbd7d0c91f"),
        ("utf8mb4_0900_ai_ci", "fcafd83198345c71"),
        ("gbk_chinese_ci", "c9dbb52305d29666"),
        ("latin1_swedish_ci", "005d3c24410910e4"),
        ("ascii_general_ci", "195d82098f53d281"),
        ("utf8mb4_bin", "e0a7693f7362e888"),
    ];
    let digest = |name| hex::encode(&Sha256::digest(Collation::named(name).unwrap().fold(&everything))[..8]);
    assert_eq!(digests.map(|(name, _)| digest(name)), digests.map(|(_, digest)| digest));
}

#[tokio::test]
async fn equal_spellings_meet_on_one_shard() {
    let tables = r#"people = { nodes = "dn$0-3", key = "name", plugin = "mod", collation = "UTF8_unicode_ci" }"#;
    let people = &build(tables, Guest::default()).unwrap()["people"];
    assert_eq!(people.collation(), Collation::named("utf8mb4_unicode_ci"));
    assert_ne!(people.collation(), Collation::named("utf8mb4_general_ci"));
    let places = people.locate(&["Straße", "STRASSE ", "strássé\u{a0}"].map(|text| Value::Text(text.into()))).await;
    let places: Vec<_> = places.unwrap().into_iter().map(Result::unwrap).collect();
    assert_eq!(places, [places[0]; 3]);
}
