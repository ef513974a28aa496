"""A short PyMySQL session that prints all it sees, to be compared between the proxy and a plain server."""

import argparse
from decimal import Decimal

import pymysql


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("host", "user", "password", "database"):
        parser.add_argument(f"--{name}", required=True)
    parser.add_argument("--port", type=int, required=True)

    with pymysql.connect(**vars(parser.parse_args())) as connection, connection.cursor() as cursor:

        def show(sql: str, *values: object) -> None:
            print(cursor.execute(sql, values or None), cursor.description, cursor.fetchall())

        # PyMySQL turns autocommit off, and each of these transactions stays on one node.
        show("CREATE TABLE notes (id INT PRIMARY KEY, body VARCHAR(20), data BLOB, price DECIMAL(6,2))")
        insert = "INSERT INTO notes (id, body, data, price) VALUES (%s, %s, %s, %s)"
        show(insert, 1, "青竹", bytes(range(256)), Decimal("1.50"))
        connection.commit()
        show(insert, 2, "undone", None, None)
        connection.rollback()

        connection.autocommit(True)
        print(cursor.executemany(insert, [(key, f"it's {key}", b"\\'", key) for key in range(3, 12)]))
        connection.ping(reconnect=False)
        show("SELECT body, data FROM notes WHERE id = %s", 1)
        show("SELECT id, body, data, price FROM notes ORDER BY id LIMIT 5")
        show("DROP TABLE notes")


if __name__ == "__main__":
    main()
