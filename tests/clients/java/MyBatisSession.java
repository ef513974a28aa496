import java.math.BigDecimal;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.stream.IntStream;
import org.apache.ibatis.annotations.Delete;
import org.apache.ibatis.annotations.Insert;
import org.apache.ibatis.annotations.Options;
import org.apache.ibatis.annotations.Param;
import org.apache.ibatis.annotations.Select;
import org.apache.ibatis.annotations.SelectKey;
import org.apache.ibatis.annotations.Update;
import org.apache.ibatis.datasource.pooled.PooledDataSource;
import org.apache.ibatis.mapping.Environment;
import org.apache.ibatis.session.Configuration;
import org.apache.ibatis.session.ExecutorType;
import org.apache.ibatis.session.RowBounds;
import org.apache.ibatis.session.SqlSession;
import org.apache.ibatis.session.SqlSessionFactory;
import org.apache.ibatis.session.SqlSessionFactoryBuilder;
import org.apache.ibatis.transaction.jdbc.JdbcTransactionFactory;

/** A MyBatis session that prints all it sees. Arguments: host, port, user, password, database. */
public class MyBatisSession {
    public static class Author {
        long id;
        String name;

        Author(String name) {
            this.name = name;
        }
    }

    public static class Book {
        long id;
        long author;
        String title;
        BigDecimal price;

        Book(Author author, int number) {
            this.author = author.id;
            title = author.name + "'s " + number;
            price = BigDecimal.valueOf(125L * number + author.name.length(), 2);
        }
    }

    public interface Library {
        @Update("CREATE TABLE authors (id BIGINT AUTO_INCREMENT PRIMARY KEY, name VARCHAR(40) NOT NULL UNIQUE)")
        void createAuthors();

        @Update("CREATE TABLE books (id BIGINT AUTO_INCREMENT PRIMARY KEY, author_id BIGINT NOT NULL,"
                + " title VARCHAR(60), price DECIMAL(6,2), FOREIGN KEY (author_id) REFERENCES authors (id))")
        void createBooks();

        @Insert("INSERT INTO authors (name) VALUES (#{name})")
        @SelectKey(statement = "SELECT LAST_INSERT_ID()", keyProperty = "id", before = false, resultType = long.class)
        int addAuthor(Author author);

        @Insert("<script>INSERT INTO authors (name) VALUES"
                + " <foreach collection='list' item='a' separator=','>(#{a.name})</foreach></script>")
        @Options(useGeneratedKeys = true, keyProperty = "id")
        int addAuthors(List<Author> authors);

        @Insert("INSERT INTO books (author_id, title, price) VALUES (#{author}, #{title}, #{price})")
        @Options(useGeneratedKeys = true, keyProperty = "id")
        int addBook(Book book);

        @Select("SELECT name FROM authors WHERE id = #{id}")
        String name(long id);

        @Select("SELECT title FROM books WHERE id = #{id}")
        String title(long id);

        @Update("UPDATE books SET price = price + #{step} WHERE price < #{limit}")
        int raise(@Param("step") int step, @Param("limit") int limit);

        @Delete("DELETE FROM books WHERE author_id = #{id}")
        int removeBooks(Author author);

        @Select("SELECT a.name, COUNT(b.id) AS books, SUM(b.price) AS total"
                + " FROM authors a LEFT JOIN books b ON b.author_id = a.id GROUP BY a.name ORDER BY a.name")
        List<TreeMap<String, Object>> totals();

        @Select("SELECT title FROM books ORDER BY price DESC, title LIMIT #{offset}, #{count}")
        List<String> page(Map<String, Integer> window);

        @Select("SELECT title FROM books ORDER BY title")
        List<String> titles(RowBounds bounds);
    }

    public static void main(String[] login) {
        String url = "jdbc:mysql://%s:%s/%s?sslMode=DISABLED&allowPublicKeyRetrieval=true&rewriteBatchedStatements=true"
                .formatted(login[0], login[1], login[4]);
        var pool = new PooledDataSource("com.mysql.cj.jdbc.Driver", url, login[2], login[3]);
        var configuration = new Configuration(new Environment("test", new JdbcTransactionFactory(), pool));
        configuration.addMapper(Library.class);
        SqlSessionFactory factory = new SqlSessionFactoryBuilder().build(configuration);

        List<Author> authors = IntStream.range(0, 7).mapToObj(n -> new Author("青竹" + "x".repeat(n))).toList();
        try (SqlSession session = factory.openSession()) {
            Library library = session.getMapper(Library.class);
            library.createAuthors();
            library.createBooks();
            System.out.println(library.addAuthor(authors.get(0)) + library.addAuthors(authors.subList(1, 7)));
            session.commit();
        }
        List<Book> books = IntStream.range(0, 20).mapToObj(n -> new Book(authors.get(n % 6), n)).toList();
        try (SqlSession session = factory.openSession(ExecutorType.BATCH)) {
            books.forEach(session.getMapper(Library.class)::addBook);
            session.commit();
        }
        try (SqlSession session = factory.openSession()) {
            Library library = session.getMapper(Library.class);
            authors.forEach(author -> System.out.println(library.name(author.id)));
            books.forEach(book -> System.out.println(library.title(book.id)));
            System.out.println(library.raise(100, 1000));
            session.rollback();
            System.out.println(library.raise(1, 10) + " " + library.removeBooks(authors.get(2)));
            session.commit();
            System.out.println(library.totals());
            System.out.println(library.page(Map.of("offset", 3, "count", 5)));
            System.out.println(library.titles(new RowBounds(4, 3)));
        }
    }
}
