from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("memory", "0001_initial"),
    ]

    operations = [
        migrations.AlterField(
            model_name="entry",
            name="run",
            field=models.UUIDField(db_index=True),
        ),
    ]
