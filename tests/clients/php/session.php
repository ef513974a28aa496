<?php

// A PDO session that prints all it sees. Arguments: host, port, user, password, database.

declare(strict_types=1);

function show(PDO $db, string $sql, int|string ...$values): void
{
    $statement = $db->prepare($sql);
    foreach ($values as $position => $value) {
        $statement->bindValue($position + 1, $value, is_int($value) ? PDO::PARAM_INT : PDO::PARAM_STR);
    }
    $statement->execute();
    $rows = $statement->columnCount() > 0 ? $statement->fetchAll(PDO::FETCH_ASSOC) : [];
    echo $statement->rowCount(), ' ', json_encode($rows, JSON_UNESCAPED_UNICODE | JSON_THROW_ON_ERROR), "\n";
}

[, $host, $port, $user, $password, $database] = $argv;
foreach ([true, false] as $emulated) {
    $options = [PDO::ATTR_EMULATE_PREPARES => $emulated];
    $db = new PDO("mysql:host=$host;port=$port;dbname=$database;charset=utf8mb4", $user, $password, $options);
    $db->exec('DROP TABLE IF EXISTS books, authors');
    $db->exec('CREATE TABLE authors (id BIGINT AUTO_INCREMENT PRIMARY KEY, name VARCHAR(40) NOT NULL UNIQUE)');
    $db->exec('CREATE TABLE books (id BIGINT AUTO_INCREMENT PRIMARY KEY, author_id BIGINT NOT NULL, title TEXT,
        price DECIMAL(6,2), weight FLOAT, FOREIGN KEY (author_id) REFERENCES authors (id))');
    foreach (range(1, 6) as $number) {
        show($db, 'INSERT INTO authors (name) VALUES (?)', "青竹's \\ $number");
        $author = $db->lastInsertId();
        $insert = 'INSERT INTO books (author_id, title, price, weight) VALUES (?, ?, ?, 1 / 3), (?, ?, 0.5, NULL)';
        show($db, $insert, $author, "first $number", "$number.25", $author, "second $number");
        show($db, 'SELECT title, price, weight FROM books WHERE id = ?', $db->lastInsertId());
    }
    $db->beginTransaction();
    show($db, 'UPDATE books SET title = ?', 'undone');
    var_dump($db->inTransaction(), $db->rollBack(), $db->inTransaction());
    show($db, 'UPDATE books SET price = price * 2 WHERE title LIKE ?', 'first%');
    show($db, 'DELETE FROM books WHERE price > ?', 12);
    try {
        show($db, 'INSERT INTO authors (name) VALUES (?)', "青竹's \\ 2");
    } catch (PDOException $error) {
        echo $error->getCode(), ' ', $error->errorInfo[1], "\n";
    }
    $join = 'SELECT name, title, price FROM authors a JOIN books b ON b.author_id = a.id ORDER BY price DESC, title';
    show($db, "$join LIMIT ?, ?", 2, 5);
}
