import uuid

import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True
    replaces = [("callbacks", "0001_initial")]

    dependencies = [
        ("approvals", "0001_tables"),
        ("engine", "0001_tables"),
    ]

    operations = [
        migrations.CreateModel(
            name="AllowedAddress",
            fields=[
                ("address", models.TextField(primary_key=True, serialize=False)),
                (
                    "is_internal",
                    models.BooleanField(help_text="Its name may lead to a private network, or to this machine."),
                ),
                ("allowed_by", models.TextField()),
                ("allowed_at", models.DateTimeField()),
            ],
            options={
                "permissions": [("allow_addresses", "Can say where callbacks may be sent")],
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Callback",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("target_box", models.BinaryField()),
                (
                    "seen",
                    models.IntegerField(
                        help_text="The run's event as of which it is up to date. Null once over.", null=True
                    ),
                ),
                ("told", models.TextField(blank=True, help_text="Stands for the last state that was sent.")),
                (
                    "due_at",
                    models.DateTimeField(help_text="While an attempt is under way, the end of its lease.", null=True),
                ),
                ("lease", models.UUIDField(null=True)),
                ("attempts", models.IntegerField(default=0)),
                ("error", models.TextField(blank=True)),
                (
                    "obligation",
                    models.OneToOneField(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="approvals.obligation",
                    ),
                ),
                (
                    "run",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.PROTECT, related_name="+", to="engine.run"
                    ),
                ),
            ],
            options={
                "default_permissions": (),
                "indexes": [
                    models.Index(condition=models.Q(("due_at__isnull", False)), fields=["due_at"], name="callback_due"),
                    models.Index(condition=models.Q(("seen__isnull", False)), fields=["run"], name="callback_watching"),
                ],
                "constraints": [
                    models.CheckConstraint(
                        condition=models.Q(("obligation", None), ("run", None), _connector="XOR"),
                        name="callback_has_one_subject",
                    )
                ],
            },
        ),
    ]
