-- A database to dump. A table is dumped before the one that it refers to, and values are hard to write as text.
CREATE TABLE countries (code CHAR(2) PRIMARY KEY, name VARCHAR(20) CHARACTER SET gbk);
CREATE TABLE authors (
    id BIGINT AUTO_INCREMENT PRIMARY KEY, name VARCHAR(40) NOT NULL UNIQUE, country CHAR(2), details JSON,
    FOREIGN KEY (country) REFERENCES countries (code)
) COMMENT 'who wrote';
CREATE TABLE books (
    id INT AUTO_INCREMENT PRIMARY KEY, author_id BIGINT NOT NULL, title TEXT, cover BLOB, price DECIMAL(20,4),
    weight DOUBLE, flags BIT(9), kind ENUM('prose', 'verse'), added TIMESTAMP(3) NULL,
    doubled DECIMAL(21,4) AS (price * 2), CONSTRAINT written_by FOREIGN KEY (author_id) REFERENCES authors (id)
);
CREATE TABLE settings (name VARCHAR(20) PRIMARY KEY, value TEXT);
CREATE TABLE visits (id INT PRIMARY KEY, page TEXT);

INSERT INTO countries VALUES ('CN', '中国'), ('PE', NULL);
INSERT INTO authors VALUES
    (1, '青竹', 'CN', '{"a": [1, "\\u00e9"]}'), (2, 'it''s \\ "so"', 'PE', NULL), (3, '😀', NULL, '[]'), (40, '', 'CN', '1');
-- A key of zero is kept only in the mode that a dump sets.
UPDATE authors SET id = 0 WHERE id = 3;
INSERT INTO books (author_id, title, cover, price, weight, flags, kind, added) VALUES
    (1, 'a\nb\r\0c;', X'00FF275C1A0A80', 1234567890123456.7891, 0.1e0 + 0.2e0, b'100100111', 'verse', '2024-02-29 01:02:03.456'),
    (2, '/*!40000 x */', '', -0.0001, 1e-300, 0, 'prose', NULL),
    (0, NULL, NULL, NULL, NULL, NULL, NULL, NULL),
    (40, '),(', X'E9', 0, -1, 1, 'prose', '1999-12-31 23:59:59');
INSERT INTO settings VALUES ('mode', 'plain');
-- Enough for several INSERTs.
INSERT INTO visits WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 1000)
    SELECT n, REPEAT(MD5(n), 40) FROM numbers;
