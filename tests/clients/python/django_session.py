"""A Django session that prints all it sees. Arguments: host, port, user, password, database."""

import sys

import django
import pymysql
from django.conf import settings
from django.core.management import call_command


def main() -> None:
    login = dict(zip(("HOST", "PORT", "USER", "PASSWORD", "NAME"), sys.argv[1:], strict=True))
    pymysql.install_as_MySQLdb()
    settings.configure(
        DATABASES={"default": {"ENGINE": "django.db.backends.mysql", **login}},
        INSTALLED_APPS=["django.contrib.contenttypes", "django.contrib.auth", "django.contrib.sessions", "library"],
        DEFAULT_AUTO_FIELD="django.db.models.BigAutoField",
    )
    django.setup()
    # Models can be imported only now.
    from library import work

    call_command("migrate")
    work.write()
    # Back and forth over tables that have rows.
    call_command("migrate", "library", "0001")
    call_command("migrate")
    call_command("makemigrations", "--check")
    call_command("inspectdb", "authors", "books")
    work.read()


if __name__ == "__main__":
    main()
