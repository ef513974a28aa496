// A mysql2 session that prints all it sees. Arguments: host, port, user, password, database.
// @ts-check
import mysql from "mysql2/promise";

const [host, port, user, password, database] = process.argv.slice(2);
const connection = await mysql.createConnection({ host, port: Number(port), user, password, database });

/** @type {(sql: string, ...values: (string | number | Buffer | Date)[]) => Promise<number>} */
const show = async (sql, ...values) => {
  const [result] = await connection.execute(sql, values);
  console.log("affectedRows" in result ? result.affectedRows : result);
  return "insertId" in result ? result.insertId : 0;
};

await show("CREATE TABLE notes (id INT AUTO_INCREMENT PRIMARY KEY, body VARCHAR(20), data BLOB, ratio FLOAT, at DATETIME(3))");
for (const row of [0, 1, 2, 3, 4]) {
  const values = [`青竹's \\ ${row}`, Buffer.from([0, 39, 255]), row / 7, new Date(2024, 1, 29, row, 0, 1, 500)];
  const id = await show("INSERT INTO notes (body, data, ratio, at) VALUES (?, ?, ?, ?)", ...values);
  await show("SELECT body, data, ratio, at FROM notes WHERE id = ?", id);
}
await connection.query("INSERT INTO notes (body, ratio) VALUES ?", [[["a", 1], ["b", 2], ["c", 3]]]);
await connection.beginTransaction();
await show("UPDATE notes SET body = ?", "undone");
await connection.rollback();
await connection.changeUser({ user, password, database });
await show("DELETE FROM notes WHERE ratio > ?", 2);
await show("SELECT body, ratio FROM notes ORDER BY ratio LIMIT ?, ?", "2", "4");
await show("SELECT COUNT(*) FROM notes a JOIN notes b ON a.id = b.id WHERE a.ratio < ?", 1.5);
await show("DROP TABLE notes");
await connection.end();
