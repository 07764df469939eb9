import uuid

import django.contrib.postgres.indexes
import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True
    replaces = [
        ("audit", "0001_initial"),
        ("audit", "0002_clock_and_append_only"),
        ("audit", "0003_journals_and_seals"),
        ("audit", "0004_retired_master_keys"),
    ]

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Holder",
            fields=[
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                ("name", models.TextField()),
                (
                    "holds",
                    models.TextField(
                        help_text="The ids of its master keys, and of the folder that it reads them from."
                    ),
                ),
                ("seen_at", models.DateTimeField()),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Keyring",
            fields=[
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                ("record", models.BinaryField()),
                ("context", models.BinaryField()),
            ],
        ),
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
            name="Event",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("at", models.DateTimeField()),
                ("trail", models.UUIDField()),
                ("seq", models.IntegerField()),
                ("format", models.SmallIntegerField(default=1)),
                ("subject", models.TextField()),
                ("kind", models.TextField()),
                ("actor", models.TextField()),
                ("step", models.TextField()),
                ("about", models.TextField(help_text="A name from the code: an action, a signal, a cause.")),
                (
                    "ref",
                    models.UUIDField(
                        help_text="The effect, obligation or other run that the event concerns.", null=True
                    ),
                ),
                ("commitment", models.BinaryField()),
                ("hash", models.BinaryField()),
                ("payload", models.BinaryField()),
            ],
            options={
                "permissions": [("read_history", "Can read all history")],
                "default_permissions": (),
                "indexes": [
                    models.Index(
                        condition=models.Q(("actor", "system"), _negated=True),
                        fields=["actor", "id"],
                        name="event_by_person",
                    ),
                    models.Index(fields=["kind", "id"], name="event_by_kind"),
                    django.contrib.postgres.indexes.BrinIndex(fields=["at"], name="event_by_time"),
                ],
                "constraints": [models.UniqueConstraint(fields=("trail", "seq"), name="event_place")],
            },
        ),
        migrations.CreateModel(
            name="Journal",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("seq", models.IntegerField(default=0)),
                (
                    "head",
                    models.BinaryField(
                        default=b"\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00"
                    ),
                ),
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
        migrations.CreateModel(
            name="Attachment",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("file_id", models.UUIDField()),
                ("content", models.BinaryField()),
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
                "constraints": [models.UniqueConstraint(fields=("keyring", "file_id"), name="attachment_place")],
            },
        ),
    ]
