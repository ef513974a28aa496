from decimal import Decimal
from typing import ClassVar

from django.db import models


class Author(models.Model):
    name: models.CharField[str, str] = models.CharField(max_length=40, unique=True)
    details = models.JSONField(default=dict)

    class Meta:
        db_table = "authors"


class Book(models.Model):
    author: models.ForeignKey[Author, Author] = models.ForeignKey(Author, models.CASCADE, related_name="books")
    title: models.CharField[str, str] = models.CharField(max_length=80, db_index=True)
    price: models.DecimalField[Decimal, Decimal] = models.DecimalField(max_digits=6, decimal_places=2)
    stock: models.PositiveIntegerField[int, int] = models.PositiveIntegerField(default=1)

    class Meta:
        db_table = "books"
        unique_together: ClassVar = [("author", "title")]
