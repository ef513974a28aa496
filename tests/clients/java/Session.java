import com.mysql.cj.jdbc.JdbcConnection;
import com.zaxxer.hikari.HikariDataSource;
import java.io.ByteArrayInputStream;
import java.math.BigDecimal;
import java.sql.Connection;
import java.sql.DatabaseMetaData;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.SQLTimeoutException;
import java.sql.Statement;
import java.time.LocalDateTime;
import java.util.Arrays;
import java.util.HexFormat;

/** A Connector/J session that prints all it sees. Arguments: host, port, user, password, database. */
public class Session {
    static final String[] OPTIONS = {
        "rewriteBatchedStatements=true",
        "useServerPrepStmts=true&emulateUnsupportedPstmts=false&cachePrepStmts=true&rewriteBatchedStatements=true",
        "useCursorFetch=true&defaultFetchSize=2&useInformationSchema=true",
    };

    public static void main(String[] login) throws SQLException {
        for (String options : OPTIONS) {
            try (HikariDataSource pool = new HikariDataSource()) {
                pool.setJdbcUrl("jdbc:mysql://%s:%s/%s?sslMode=DISABLED&allowPublicKeyRetrieval=true&%s"
                        .formatted(login[0], login[1], login[4], options));
                pool.setUsername(login[2]);
                pool.setPassword(login[3]);
                pool.setMaximumPoolSize(1);
                try (Connection connection = pool.getConnection()) {
                    connection.unwrap(JdbcConnection.class).changeUser(login[2], login[3]);
                    connection.setCatalog(login[4]);
                    work(connection);
                }
            }
        }
    }

    static void work(Connection connection) throws SQLException {
        show(connection, "CREATE TABLE notes (id INT AUTO_INCREMENT PRIMARY KEY, body VARCHAR(20), data BLOB,"
                + " price DECIMAL(6,2), ratio FLOAT, at DATETIME(3), KEY by_body (body))");
        insertBatch(connection);
        show(connection, "UPDATE notes SET price = price + ? WHERE body LIKE ?", new BigDecimal("0.25"), "青竹%");
        show(connection, "DELETE FROM notes WHERE price = ?", 3.25);
        connection.setTransactionIsolation(Connection.TRANSACTION_READ_COMMITTED);
        connection.setAutoCommit(false);
        show(connection, "UPDATE notes SET body = ?", "undone");
        connection.rollback();
        connection.setAutoCommit(true);
        connection.setReadOnly(true);
        show(connection, "SELECT body, data, price, ratio, at FROM notes ORDER BY price LIMIT ?, ?", 1, 5);
        show(connection, "SELECT COUNT(*), MAX(b.at) FROM notes a JOIN notes b ON a.id = b.id WHERE a.price > ?", 2);
        connection.setReadOnly(false);
        timeOut(connection);
        describe(connection.getMetaData(), connection.getCatalog());
        show(connection, "DROP TABLE notes");
    }

    static void insertBatch(Connection connection) throws SQLException {
        String sql = "INSERT INTO notes (body, data, price, ratio, at) VALUES (?, ?, ?, ?, ?)";
        try (PreparedStatement insert = connection.prepareStatement(sql, Statement.RETURN_GENERATED_KEYS)) {
            for (int row = 0; row < 9; row++) {
                insert.setString(1, "青竹's \\ " + row);
                insert.setBinaryStream(2, new ByteArrayInputStream(new byte[] {0, '\'', '\\', (byte) (255 - row)}));
                insert.setBigDecimal(3, BigDecimal.valueOf(row));
                insert.setFloat(4, row / 7f);
                insert.setObject(5, LocalDateTime.of(2024, 2, 29, row, 0, 1, 500_000_000));
                insert.addBatch();
            }
            System.out.println(Arrays.toString(insert.executeBatch()));
            ResultSet keys = insert.getGeneratedKeys();
            while (keys.next()) {
                show(connection, "SELECT body FROM notes WHERE id = ?", keys.getLong(1));
            }
        }
    }

    /** The driver sends KILL QUERY on a second connection. */
    static void timeOut(Connection connection) throws SQLException {
        try (Statement slow = connection.unwrap(JdbcConnection.class).createStatement()) {
            slow.setQueryTimeout(1);
            slow.executeQuery("SELECT SLEEP(600) FROM notes");
        } catch (SQLTimeoutException expected) {
            System.out.println("timed out");
        }
    }

    static void describe(DatabaseMetaData about, String database) throws SQLException {
        print(about.getTables(database, null, "notes", new String[] {"TABLE"}));
        print(about.getColumns(database, null, "notes", "%"));
        print(about.getPrimaryKeys(database, null, "notes"));
        print(about.getImportedKeys(database, null, "notes"));
        ResultSet indexes = about.getIndexInfo(database, null, "notes", false, true);
        while (indexes.next()) {
            System.out.println(indexes.getString("TABLE_NAME") + " " + indexes.getString("INDEX_NAME"));
        }
        System.out.println(about.getSQLKeywords().length());
    }

    static void show(Connection connection, String sql, Object... values) throws SQLException {
        try (PreparedStatement statement = connection.prepareStatement(sql)) {
            for (int position = 0; position < values.length; position++) {
                statement.setObject(position + 1, values[position]);
            }
            if (statement.execute()) {
                print(statement.getResultSet());
            } else {
                System.out.println(statement.getUpdateCount());
            }
        }
    }

    static void print(ResultSet rows) throws SQLException {
        while (rows.next()) {
            for (int column = 1; column <= rows.getMetaData().getColumnCount(); column++) {
                Object cell = rows.getObject(column);
                System.out.print(rows.getMetaData().getColumnLabel(column) + "="
                        + (cell instanceof byte[] bytes ? HexFormat.of().formatHex(bytes) : cell) + " ");
            }
            System.out.println();
        }
    }
}
