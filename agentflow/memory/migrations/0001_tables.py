import uuid

import django.contrib.postgres.fields
import django.contrib.postgres.indexes
import django.db.models.deletion
from django.db import migrations, models

import agentflow.memory.models


class Migration(migrations.Migration):
    initial = True
    replaces = [("memory", "0001_initial"), ("memory", "0002_erasure")]

    dependencies = [
        ("audit", "0001_tables"),
    ]

    operations = [
        migrations.CreateModel(
            name="Mention",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "word",
                        "entry",
                        "times",
                        "word_count",
                        blank=True,
                        editable=False,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("word", models.BigIntegerField()),
                ("entry", models.BigIntegerField(db_index=True)),
                ("times", models.SmallIntegerField()),
                ("word_count", models.SmallIntegerField()),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Sketch",
            fields=[
                ("entry", models.BigIntegerField(primary_key=True, serialize=False)),
                ("namespace", models.UUIDField(db_index=True)),
                ("signs", agentflow.memory.models.Bits()),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Word",
            fields=[
                ("hash", models.BigIntegerField(primary_key=True, serialize=False)),
                ("entry_count", models.IntegerField()),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Namespace",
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
                ("entry_count", models.IntegerField(default=0, help_text="Not yet deleted.")),
                ("word_count", models.BigIntegerField(default=0, help_text="In those entries.")),
                ("wants_vectors", models.BooleanField(default=True, help_text="As its last writer declared it.")),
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
                "permissions": [("manage_memory", "Can browse and delete the entries of long-term memory")],
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Entry",
            fields=[
                (
                    "number",
                    models.BigAutoField(help_text="By which the indexes name it.", primary_key=True, serialize=False),
                ),
                ("id", models.UUIDField(help_text="Derived from the write's idempotency key.", unique=True)),
                ("seq", models.IntegerField(help_text="The event that wrote it.")),
                ("deleted_seq", models.IntegerField(null=True)),
                ("run", models.UUIDField(db_index=True)),
                ("workflow", models.TextField()),
                ("written_at", models.DateTimeField()),
                ("expires_at", models.DateTimeField(null=True)),
                ("text_box", models.BinaryField(null=True)),
                (
                    "links",
                    django.contrib.postgres.fields.ArrayField(base_field=models.UUIDField(), default=list, size=None),
                ),
                ("word_count", models.IntegerField()),
                (
                    "vector",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=agentflow.memory.models.Real(),
                        help_text="Its meaning, turned by the namespace's key.",
                        null=True,
                        size=None,
                    ),
                ),
                (
                    "namespace",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="entries",
                        to="memory.namespace",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.AddIndex(
            model_name="namespace",
            index=models.Index(fields=["title"], name="namespace_by_title"),
        ),
        migrations.AddIndex(
            model_name="entry",
            index=django.contrib.postgres.indexes.GinIndex(
                condition=models.Q(("links", []), _negated=True),
                fastupdate=False,
                fields=["links"],
                name="entry_by_link",
            ),
        ),
        migrations.AddIndex(
            model_name="entry",
            index=models.Index(
                condition=models.Q(("expires_at__isnull", False), ("text_box__isnull", False)),
                fields=["expires_at"],
                name="entry_to_expire",
            ),
        ),
        migrations.AddIndex(
            model_name="entry",
            index=models.Index(
                condition=models.Q(("text_box__isnull", False), ("vector", None)),
                fields=["namespace", "seq"],
                name="entry_to_embed",
            ),
        ),
        migrations.AddConstraint(
            model_name="entry",
            constraint=models.UniqueConstraint(fields=("namespace", "seq"), name="entry_place"),
        ),
        migrations.AddConstraint(
            model_name="entry",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(("deleted_seq", None), ("text_box__isnull", False)),
                    models.Q(("deleted_seq__isnull", False), ("text_box", None), ("vector", None)),
                    _connector="OR",
                ),
                name="deleted_entry_keeps_nothing",
            ),
        ),
    ]
