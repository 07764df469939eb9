"""The seats that a request has yet to fill, and the stages that admins have moved."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("approvals", "0006_bulk_and_kept_uploads"),
    ]

    operations = [
        migrations.AddField(
            model_name="obligation",
            name="moves",
            field=models.JSONField(
                default=dict, help_text="By a stage's index, the group to which an admin has moved it."
            ),
        ),
        migrations.AddField(
            model_name="obligation",
            name="seats",
            field=models.JSONField(
                default=list, help_text="For each decision still needed, the groups that can give it."
            ),
        ),
    ]
