import uuid

import django.db.models.deletion
from django.db import migrations, models

APPEND_ONLY = """
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON audit_seal
    FOR EACH STATEMENT EXECUTE FUNCTION audit_refuse_change();
"""


class Migration(migrations.Migration):
    dependencies = [
        ("audit", "0002_clock_and_append_only"),
    ]

    operations = [
        migrations.CreateModel(
            name="Seal",
            fields=[
                (
                    "start",
                    models.BigIntegerField(
                        help_text="The tree's size before these leaves.", primary_key=True, serialize=False
                    ),
                ),
                ("frontier", models.BinaryField(help_text="The tree's frontier before these leaves.")),
                ("leaves", models.BinaryField()),
                ("lowest", models.BigIntegerField(help_text="Of the events' ids.")),
                ("highest", models.BigIntegerField(db_index=True)),
                ("checkpoint", models.TextField()),
                ("at", models.DateTimeField()),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Sealer",
            fields=[
                ("id", models.SmallIntegerField(primary_key=True, serialize=False)),
                (
                    "gaps",
                    models.JSONField(
                        default=list, help_text="Ids that were passed over, and whose events may yet commit."
                    ),
                ),
                (
                    "trouble",
                    models.TextField(blank=True, help_text="Why sealing or the witness's folder is not working."),
                ),
                ("webhook_trouble", models.TextField(blank=True)),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Journal",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("seq", models.IntegerField(default=0)),
                ("head", models.BinaryField(default=bytes(32))),
                ("title", models.TextField()),
                (
                    "keyring",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="audit.keyring",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.RunSQL([APPEND_ONLY]),
    ]
