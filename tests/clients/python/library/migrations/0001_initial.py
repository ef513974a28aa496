from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True
    operations = (
        migrations.CreateModel(
            "Author",
            [
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=40, unique=True)),
                ("details", models.JSONField(default=dict)),
            ],
            options={"db_table": "authors"},
        ),
        migrations.CreateModel(
            "Book",
            [
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("author", models.ForeignKey("library.Author", models.CASCADE, related_name="+")),
                ("title", models.CharField(max_length=60)),
                ("cost", models.DecimalField(max_digits=6, decimal_places=2, null=True)),
            ],
            options={"db_table": "books"},
        ),
    )
