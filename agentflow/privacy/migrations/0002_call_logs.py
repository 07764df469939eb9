from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("privacy", "0001_initial"),
    ]

    operations = [
        migrations.AlterField(
            model_name="target",
            name="part",
            field=models.TextField(
                choices=[
                    ("run", "Run"),
                    ("transcript", "Transcript"),
                    ("obligation", "Obligation"),
                    ("memories", "Memories"),
                    ("hold", "Hold"),
                    ("log", "Log"),
                ]
            ),
        ),
    ]
