"""Whether a request may be decided in bulk, and the files of forms that had a mistake."""

import uuid

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("approvals", "0005_inbox"),
    ]

    operations = [
        migrations.CreateModel(
            name="KeptUpload",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                (
                    "holder",
                    models.TextField(db_index=True, help_text="The account's id, or for an outsider, the question's."),
                ),
                ("size", models.IntegerField()),
                ("kept_at", models.DateTimeField()),
                ("name_box", models.BinaryField()),
                ("content_box", models.BinaryField()),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.AddField(
            model_name="obligation",
            name="allows_bulk",
            field=models.BooleanField(db_default=True, default=True),
        ),
    ]
