"""A SQLAlchemy session that prints all it sees. Arguments: host, port, user, password, database."""

import sys
from decimal import Decimal

from sqlalchemy import URL, Engine, ForeignKey, Numeric, String, create_engine, func, inspect, select, update
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, joinedload, mapped_column, relationship, selectinload


class Base(DeclarativeBase):
    pass


class Author(Base):
    __tablename__ = "authors"
    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(String(40), unique=True)
    books: Mapped[list[Book]] = relationship(cascade="all, delete-orphan", order_by="Book.title")


class Book(Base):
    __tablename__ = "books"
    id: Mapped[int] = mapped_column(primary_key=True)
    author_id: Mapped[int] = mapped_column(ForeignKey("authors.id"))
    title: Mapped[str] = mapped_column(String(60), index=True)
    price: Mapped[Decimal] = mapped_column(Numeric(6, 2))


def reflect(engine: Engine) -> None:
    inspector = inspect(engine)
    for table in inspector.get_table_names():
        print(table, inspector.get_columns(table), inspector.get_pk_constraint(table), sep="\n")
        print(inspector.get_foreign_keys(table), inspector.get_indexes(table), sep="\n")


def write(session: Session) -> None:
    authors = [Author(name=f"青竹 {number}") for number in range(7)]
    for number, author in enumerate(authors):
        author.books = [Book(title=f"{number}'s {n}", price=Decimal(125 * n + number) / 100) for n in range(number)]
    session.add_all(authors)
    session.commit()
    # The commit expired them, so each is read again by its generated key.
    print([(author.name, [book.title for book in author.books]) for author in authors])

    session.execute(update(Book).values(title="undone"))
    session.rollback()
    session.get_one(Author, authors[2].id, with_for_update=True).name = "renamed"
    session.delete(authors[3])
    try:
        with session.begin_nested():
            session.add(Author(name="青竹 4"))
    except IntegrityError as error:
        print(error.code)
    session.commit()


def read(session: Session) -> None:
    for load in (joinedload, selectinload):
        page = select(Author).options(load(Author.books)).order_by(Author.name).offset(1).limit(4)
        print([(author.name, [book.price for book in author.books]) for author in session.scalars(page).unique()])
        session.expunge_all()
    totals = select(Author.name, func.sum(Book.price)).join(Author.books).group_by(Author.name).order_by(Author.name)
    print(session.execute(totals).all())
    print(session.scalar(select(func.count()).where(Author.books.any(Book.price > 3))))


def main() -> None:
    host, port, user, password, database = sys.argv[1:]
    engine = create_engine(URL.create("mysql+pymysql", user, password, host, int(port), database), pool_pre_ping=True)
    Base.metadata.create_all(engine)
    reflect(engine)
    with Session(engine) as session:
        write(session)
        read(session)


if __name__ == "__main__":
    main()
