import django.contrib.postgres.indexes
import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Keyring",
            fields=[
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                ("record", models.BinaryField()),
                ("context", models.BinaryField()),
            ],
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
