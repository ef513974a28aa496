// A database/sql session that prints all it sees. Arguments: host, port, user, password, database.
package main

import (
	"database/sql"
	"fmt"
	"log"
	"os"
	"time"

	_ "github.com/go-sql-driver/mysql"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func show(db *sql.DB, query string, values ...any) {
	rows := must(db.Query(query, values...))
	for _, column := range must(rows.ColumnTypes()) {
		fmt.Print(column.Name(), " ", column.DatabaseTypeName(), ", ")
	}
	for rows.Next() {
		cells := make([]any, len(must(rows.Columns())))
		for position := range cells {
			cells[position] = new(sql.NullString)
		}
		must(0, rows.Scan(cells...))
		fmt.Println(cells...)
	}
	must(0, rows.Err())
}

func main() {
	login := os.Args[1:]
	address := fmt.Sprintf("%s:%s@tcp(%s:%s)/%s?parseTime=true", login[2], login[3], login[0], login[1], login[4])
	db := must(sql.Open("mysql", address))
	must(db.Exec(`CREATE TABLE notes (id INT AUTO_INCREMENT PRIMARY KEY, body VARCHAR(20), data BLOB, ratio FLOAT,
		at DATETIME(3))`))
	insert := must(db.Prepare("INSERT INTO notes (body, data, ratio, at) VALUES (?, ?, ?, ?), (NULL, NULL, ?, NULL)"))
	for row := range 5 {
		at := time.Date(2024, 2, 29, row, 0, 1, 5e8, time.UTC)
		result := must(insert.Exec(fmt.Sprint("青竹's \\ ", row), []byte{0, '\'', 255}, float64(row)/7, at, row+1))
		show(db, "SELECT body, data, ratio, at FROM notes WHERE id = ?", must(result.LastInsertId()))
	}
	transaction := must(db.Begin())
	fmt.Println(must(must(transaction.Exec("UPDATE notes SET body = ?", "undone")).RowsAffected()))
	must(0, transaction.Rollback())
	fmt.Println(must(must(db.Exec("DELETE FROM notes WHERE ratio > ?", 4)).RowsAffected()))
	show(db, "SELECT body, ratio FROM notes ORDER BY ratio LIMIT ? OFFSET ?", 4, 2)
	show(db, "SELECT COUNT(*) FROM notes a JOIN notes b ON a.id = b.id WHERE a.ratio < ?", 2.5)
	must(db.Exec("DROP TABLE notes"))
}
