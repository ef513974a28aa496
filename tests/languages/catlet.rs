use shardcat_tests::{Bed, Failure};

use crate::project::{Project, assert_says};

const HINT: &str = "/*!mycat:catlet=limit*/";

pub fn check(language: &'static str) {
    let project = Project::new(language, "catlet", "row-limit");
    let component = project.build_and_lint();
    let report = project.plugin(&["test", "-s", "SELECT * FROM t", "-s", "DELETE FROM t"]).ok();
    assert_says(&report, &["take", "query:     SELECT * FROM t", "id | name", "3 | NULL", "decline"]);
    assert_says(&project.plugin(&["test", "-p", "max_rows=2"]).ok(), &["error:     too many rows"]);
    assert_says(&project.plugin(&["test", "-p", "rows=2"]).failed(), &["refuses its configuration", "max_rows"]);

    let bed = Bed::new("schemas.shop.tables.t = { nodes = ['dn0', 'dn1'], key = 'id', plugin = 'mod' }");
    let rows: Vec<_> = (1..=200).map(|id| format!("({id}, {id}.50, '猫{id}', x'00ff', NULL)")).collect();
    bed.load(&format!(
        "CREATE TABLE t (id INT PRIMARY KEY, price DECIMAL(30,2), name VARCHAR(9), raw BLOB, day DATE) CHARSET utf8mb4;
         INSERT INTO t VALUES {};",
        rows.join(",")
    ));
    bed.cli(&["plugin", "load", &component, "--catlet", "limit", "-p", "max_rows=150"]).ok();

    let (mut client, mut reference) = (bed.client(), bed.reference());
    for filter in ["id <= 150", "id = 7", "id < 0"] {
        let sql = format!("SELECT * FROM t WHERE {filter} ORDER BY id");
        assert_eq!(client.run(format!("{HINT}{sql}")).rows, reference.run(&sql).rows, "{sql}");
    }
    let too_many = client.error(format!("{HINT}SELECT id FROM t WHERE id <= 151"));
    assert_says(&too_many.to_string(), &["too many rows"]);
    let wrong = "SELECT id FROM t WHERE id = 1 AND absent";
    assert_eq!(client.error(format!("{HINT}{wrong}")).code, reference.error(wrong).code);
    assert_eq!(client.run(format!("{HINT}DELETE FROM t WHERE id > 150")).affected_rows, 50);

    let mut megabytes = |count: usize| {
        let rows = client.ask(format!("{HINT}SELECT REPEAT('x', 1000000) FROM t LIMIT {count}")).into_result()?.rows;
        assert!(rows.len() == count && rows.iter().all(|row| row[0].as_ref().unwrap().len() == 1_000_000));
        Ok::<_, Failure>(())
    };
    // More than an instance's memory, so it passes only if each batch is freed. Two toolchains' bindings keep them.
    match language {
        "javascript" | "python" => assert_says(&megabytes(150).unwrap_err().message, &["`limit`", "memory limit"]),
        _ => megabytes(150).unwrap(),
    }
    (0..6).for_each(|_| megabytes(30).unwrap());
}
