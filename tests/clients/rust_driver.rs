//! A session of mysql_async's pool, which resets each connection that it takes back.

use mysql_async::prelude::Queryable;
use mysql_async::{OptsBuilder, Pool, Result, Row, TxOpts, params};

/// All that it sees.
pub async fn session(target: OptsBuilder) -> Result<String> {
    let (pool, mut seen) = (Pool::new(target), Vec::new());
    let mut connection = pool.get_conn().await?;
    let tables = "CREATE TABLE authors (id BIGINT AUTO_INCREMENT PRIMARY KEY, name VARCHAR(40) NOT NULL);
        CREATE TABLE books (id BIGINT AUTO_INCREMENT PRIMARY KEY, author_id BIGINT NOT NULL, weight DOUBLE)";
    connection.query_drop(tables).await?;
    for number in 1..4 {
        let names = (format!("青竹's {number}"), format!("\\ {number}"));
        connection.exec_drop("INSERT INTO authors (name) VALUES (?), (?)", names).await?;
        let first = connection.last_insert_id().expect("a generated key");
        let books = (0..4).map(|n| params! { "author" => first + n % 2, "weight" => (number * 4 + n) as f64 / 7.0 });
        connection.exec_batch("INSERT INTO books (author_id, weight) VALUES (:author, :weight)", books).await?;
    }
    drop(connection);

    let mut transaction = pool.start_transaction(TxOpts::new()).await?;
    transaction.exec_drop("UPDATE authors SET name = ?", ("undone",)).await?;
    seen.push(transaction.affected_rows().to_string());
    transaction.rollback().await?;

    let mut connection = pool.get_conn().await?;
    for change in ["UPDATE books SET weight = weight * 2 WHERE weight > ?", "DELETE FROM books WHERE weight < ?"] {
        connection.exec_drop(change, (1,)).await?;
        seen.push(connection.affected_rows().to_string());
    }
    let page = "SELECT name, weight FROM authors a JOIN books b ON b.author_id = a.id ORDER BY weight LIMIT ?, ?";
    for row in connection.exec::<Row, _, _>(page, (2, 5)).await? {
        seen.push(row.unwrap().iter().map(|cell| cell.as_sql(false)).collect());
    }
    drop(connection);
    pool.disconnect().await?;
    Ok(seen.join("\n"))
}
