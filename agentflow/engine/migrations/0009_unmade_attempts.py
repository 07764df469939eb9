from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("engine", "0008_marked")]

    operations = [
        migrations.AddField(
            "effect",
            "unmade",
            models.IntegerField(default=0, db_default=0, help_text="Attempts that a stalled worker did not make."),
        ),
    ]
