from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("approvals", "0007_seats_and_moves"),
    ]

    operations = [
        migrations.AddField(
            model_name="obligation",
            name="labels",
            field=models.JSONField(db_default={}, default=dict, help_text="Only if it has no owner to carry them."),
        ),
    ]
