import uuid

import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True
    replaces = [("rules", "0001_initial"), ("rules", "0002_days_of_totals")]

    dependencies = [
        ("audit", "0001_tables"),
    ]

    operations = [
        migrations.CreateModel(
            name="Tally",
            fields=[
                (
                    "key",
                    models.TextField(
                        help_text="A fingerprint, from which the label cannot be guessed.",
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("day", models.DateField(db_index=True)),
                ("sum_box", models.BinaryField()),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Policy",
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
                ("version", models.IntegerField(default=0)),
                (
                    "stamp",
                    models.UUIDField(
                        help_text="New with each version. Unlike its number, not reused by a restore.", null=True
                    ),
                ),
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
                "permissions": [("read_rules", "Can read the rules"), ("change_rules", "Can change the rules")],
                "default_permissions": (),
                "constraints": [
                    models.CheckConstraint(
                        condition=models.Q(("id", uuid.UUID("00000000-0000-0000-0000-000000000001"))), name="one_policy"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Share",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "holder",
                    models.UUIDField(db_index=True, help_text="The obligation, or the effect if nobody was asked."),
                ),
                ("amount_box", models.BinaryField()),
                (
                    "is_given_back",
                    models.BooleanField(default=False, help_text="The next call to be counted takes it off the sum."),
                ),
                (
                    "tally",
                    models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name="+", to="rules.tally"),
                ),
            ],
            options={
                "default_permissions": (),
                "indexes": [
                    models.Index(condition=models.Q(("is_given_back", True)), fields=["tally"], name="share_given_back")
                ],
            },
        ),
    ]
