from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = (("library", "0001_initial"),)
    operations = (
        migrations.AddField("Book", "stock", models.PositiveIntegerField(default=1)),
        migrations.RenameField("Book", "cost", "price"),
        migrations.AlterField("Book", "price", models.DecimalField(max_digits=6, decimal_places=2)),
        migrations.AlterField("Book", "title", models.CharField(max_length=80, db_index=True)),
        migrations.AlterField(
            "Book", "author", models.ForeignKey("library.Author", models.CASCADE, related_name="books")
        ),
        migrations.AlterUniqueTogether("Book", {("author", "title")}),
    )
