import jakarta.persistence.CascadeType;
import jakarta.persistence.Column;
import jakarta.persistence.Entity;
import jakarta.persistence.FetchType;
import jakarta.persistence.GeneratedValue;
import jakarta.persistence.GenerationType;
import jakarta.persistence.Id;
import jakarta.persistence.LockModeType;
import jakarta.persistence.ManyToOne;
import jakarta.persistence.OneToMany;
import jakarta.persistence.OrderBy;
import jakarta.persistence.Table;
import jakarta.persistence.Version;
import java.math.BigDecimal;
import java.time.LocalDateTime;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.stream.IntStream;
import org.hibernate.Session;
import org.hibernate.SessionFactory;
import org.hibernate.cfg.Configuration;
import org.hibernate.exception.ConstraintViolationException;

/** A Hibernate session that prints all it sees. Arguments: host, port, user, password, database. */
public class HibernateSession {
    @Entity(name = "Author")
    @Table(name = "authors")
    public static class Author {
        @Id
        @GeneratedValue(strategy = GenerationType.IDENTITY)
        Long id;

        @Column(unique = true, length = 40)
        String name;

        @Version
        int version;

        @OneToMany(mappedBy = "author", cascade = CascadeType.ALL)
        @OrderBy("title")
        List<Book> books = new ArrayList<>();
    }

    @Entity(name = "Book")
    @Table(name = "books")
    public static class Book {
        /** From Hibernate's own table of counters, which lets it batch the inserts. */
        @Id
        @GeneratedValue(strategy = GenerationType.TABLE)
        Long id;

        @ManyToOne(optional = false, fetch = FetchType.LAZY)
        Author author;

        String title;
        BigDecimal price;
        boolean sold;
        LocalDateTime printed;
    }

    static SessionFactory open(String[] login, String schemaAction) {
        // Hibernate picks its dialect by the driver, so each server gets its own.
        String url = "jdbc:%s://%s:%s/%s?useSSL=false&allowPublicKeyRetrieval=true&rewriteBatchedStatements=true"
                .formatted(System.getenv("FLAVOR"), login[0], login[1], login[4]);
        return new Configuration()
                .addAnnotatedClass(Author.class)
                .addAnnotatedClass(Book.class)
                .setProperty("hibernate.connection.url", url)
                .setProperty("hibernate.connection.username", login[2])
                .setProperty("hibernate.connection.password", login[3])
                .setProperty("hibernate.jdbc.batch_size", "20")
                .setProperty("hibernate.order_inserts", "true")
                .setProperty("hibernate.hbm2ddl.auto", schemaAction)
                .setProperty("hibernate.hbm2ddl.halt_on_error", "true")
                .buildSessionFactory();
    }

    static Author author(int number) {
        Author author = new Author();
        author.name = "青竹 " + number;
        for (int volume = 0; volume < number; volume++) {
            Book book = new Book();
            book.author = author;
            book.title = author.name + "'s " + volume;
            book.price = BigDecimal.valueOf(125L * volume + number, 2);
            book.printed = LocalDateTime.of(2024, 2, 29, volume, number, 1, 5000);
            author.books.add(book);
        }
        return author;
    }

    public static void main(String[] login) {
        List<Author> authors = IntStream.range(0, 7).mapToObj(HibernateSession::author).toList();
        try (SessionFactory factory = open(login, "update")) {
            factory.inTransaction(session -> authors.forEach(session::persist));
        }
        // With the tables there, this reads them back and must find nothing to add.
        try (SessionFactory factory = open(login, "update")) {
            factory.getSchemaManager().validateMappedObjects();
            factory.inTransaction(session -> {
                session.find(Author.class, authors.get(2).id, LockModeType.PESSIMISTIC_WRITE).name = "renamed";
                session.remove(session.find(Author.class, authors.get(3).id));
                String sell = "update Book set sold = true where price > 3 and author.name like '青竹%'";
                System.out.println(session.createMutationQuery(sell).executeUpdate());
            });
            factory.inSession(session -> {
                session.beginTransaction();
                System.out.println(session.createMutationQuery("delete from Book").executeUpdate());
                session.getTransaction().rollback();
            });
            try {
                factory.inTransaction(session -> session.persist(author(4)));
            } catch (ConstraintViolationException error) {
                System.out.println(error.getKind() + " " + error.getErrorCode());
            }
            factory.inSession(HibernateSession::read);
        }
    }

    static void read(Session session) {
        String fetch = "from Author a left join fetch a.books order by a.name";
        for (Author author : session.createSelectionQuery(fetch, Author.class).list()) {
            List<String> titles = author.books.stream().map(book -> book.title).toList();
            System.out.println(author.name + " " + author.version + " " + titles);
        }
        session.clear();
        var page = session.createSelectionQuery("from Book order by price desc, title", Book.class);
        System.out.println(page.getResultCount());
        for (Book book : page.setFirstResult(3).setMaxResults(5).list()) {
            System.out.println(book.title + " " + book.price + " " + book.sold + " " + book.printed);
        }
        String totals = "select a.name, size(a.books), sum(b.price) from Author a join a.books b"
                + " group by a.id, a.name order by a.name";
        session.createSelectionQuery(totals, Object[].class).list().forEach(r -> System.out.println(Arrays.asList(r)));
    }
}
