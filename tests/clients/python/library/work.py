"""What the application does with its models."""

from decimal import Decimal

from django.contrib.auth.models import Permission, User
from django.core.paginator import Paginator
from django.db import IntegrityError, transaction
from django.db.models import Count, F, Sum

from .models import Author, Book


def write() -> None:
    Author.objects.bulk_create(Author(name=f"青竹 {number}", details={"rank": number}) for number in range(6))
    print(Author.objects.get(pk=Author.objects.create(name="青竹 6").pk).name)
    authors = list(Author.objects.order_by("name"))
    books = Book.objects.bulk_create(
        Book(author=author, title=f"{number}'s {volume}", price=Decimal(125 * volume + number) / 100)
        for number, author in enumerate(authors)
        for volume in range(number)
    )
    # Only MariaDB returns the keys of a bulk insert.
    print([Book.objects.get(pk=book.pk).title for book in books if book.pk])

    with transaction.atomic():
        print(Book.objects.update(price=0))
        transaction.set_rollback(True)
    with transaction.atomic():
        author = Author.objects.select_for_update().get(name="青竹 2")
        author.name = "renamed"
        author.save()
        try:
            with transaction.atomic():
                Author.objects.create(name="青竹 4")
        except IntegrityError as error:
            print(error.args[0])
    print(Book.objects.filter(author__details__rank__gte=4).update(price=F("price") + 1))
    print(authors[3].delete())
    print(Author.objects.update_or_create(name="青竹 5", defaults={"details": {"rank": 50}})[1])

    user = User.objects.create_user("ada")
    user.user_permissions.set(Permission.objects.filter(codename__endswith="_book"))
    print(sorted(user.user_permissions.values_list("codename", flat=True)))


def read() -> None:
    pages = Paginator(Book.objects.select_related("author").order_by("-price", "title"), 5)
    print(pages.count, [(book.author.name, book.title, book.price, book.stock) for book in pages.page(2)])
    totals = Author.objects.annotate(count=Count("books"), total=Sum("books__price")).order_by("name")
    print(list(totals.values_list("name", "details", "count", "total")))
