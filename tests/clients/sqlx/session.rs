//! A sqlx session that prints all it sees. Arguments: host, port, user, password, database.

use sqlx::{MySqlPool, query, query_as, query_scalar, raw_sql};

fn main() -> sqlx::Result<()> {
    let [_, host, port, user, password, database] = &std::env::args().collect::<Vec<_>>()[..] else {
        panic!("five arguments are needed");
    };
    let url = format!("mysql://{user}:{password}@{host}:{port}/{database}");
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(work(&url))
}

async fn work(url: &str) -> sqlx::Result<()> {
    let pool = &MySqlPool::connect(url).await?;
    let tables = "CREATE TABLE authors (id BIGINT AUTO_INCREMENT PRIMARY KEY, name VARCHAR(40) NOT NULL UNIQUE);
        CREATE TABLE books (id BIGINT AUTO_INCREMENT PRIMARY KEY, author_id BIGINT NOT NULL, title TEXT, weight FLOAT,
            sold BOOLEAN NOT NULL DEFAULT FALSE, FOREIGN KEY (author_id) REFERENCES authors (id))";
    raw_sql(tables).execute(pool).await?;
    for number in 1..7_u8 {
        let author = query("INSERT INTO authors (name) VALUES (?)").bind(format!("青竹's \\ {number}"));
        let author = author.execute(pool).await?.last_insert_id();
        let books = query("INSERT INTO books (author_id, title, weight) VALUES (?, ?, ?), (?, NULL, 0)");
        let books = books.bind(author).bind(format!("volume {number}")).bind(f32::from(number) / 7.0).bind(author);
        let first = books.execute(pool).await?.last_insert_id();
        let title: String = query_scalar("SELECT title FROM books WHERE id = ?").bind(first).fetch_one(pool).await?;
        println!("{title}");
    }
    let mut transaction = pool.begin().await?;
    println!("{}", query("DELETE FROM books").execute(&mut *transaction).await?.rows_affected());
    transaction.rollback().await?;
    println!(
        "{}",
        query("UPDATE books SET sold = ? WHERE weight > 0.5").bind(true).execute(pool).await?.rows_affected()
    );
    println!("{}", query("DELETE FROM books WHERE title = ?").bind("volume 2").execute(pool).await?.rows_affected());
    let page = "SELECT name, title, weight, sold FROM authors a JOIN books b ON b.author_id = a.id
        ORDER BY weight DESC, name LIMIT ? OFFSET ?";
    let page: Vec<(String, Option<String>, f32, bool)> = query_as(page).bind(6).bind(1).fetch_all(pool).await?;
    let count: i64 = query_scalar("SELECT COUNT(*) FROM books").fetch_one(pool).await?;
    println!("{page:?} of {count}");
    pool.close().await;
    Ok(())
}
