import django.contrib.postgres.fields
import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True
    replaces = [("attention", "0001_initial")]

    dependencies = [
        ("approvals", "0001_tables"),
        ("engine", "0001_tables"),
    ]

    operations = [
        migrations.CreateModel(
            name="Alert",
            fields=[
                ("key", models.TextField(primary_key=True, serialize=False)),
                ("is_raised", models.BooleanField(default=False)),
                (
                    "turning_since",
                    models.DateTimeField(help_text="Since when the line has differed from what was told.", null=True),
                ),
                (
                    "words",
                    models.JSONField(default=dict, help_text="What was said of it: counts, and names from the code."),
                ),
                (
                    "deliveries",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.UUIDField(), default=list, help_text="Those that raised it.", size=None
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Seen",
            fields=[
                ("kind", models.TextField(primary_key=True, serialize=False)),
                ("through", models.DateTimeField()),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Watch",
            fields=[
                ("id", models.SmallIntegerField(primary_key=True, serialize=False)),
                ("began_at", models.DateTimeField(null=True)),
                ("ended_at", models.DateTimeField(null=True)),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="ApprovedCall",
            fields=[
                (
                    "effect",
                    models.OneToOneField(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="engine.effect",
                    ),
                ),
                ("action", models.TextField()),
                ("since", models.DateTimeField()),
                (
                    "is_read",
                    models.BooleanField(
                        db_default=False, help_text="Its request has been opened, to learn when it lapses."
                    ),
                ),
                ("lapses_at", models.DateTimeField(null=True)),
                (
                    "approval",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="approvals.obligation",
                    ),
                ),
                (
                    "run",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="engine.run",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Failure",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("workflow", models.TextField()),
                ("step", models.TextField()),
                ("cause", models.TextField()),
                ("at", models.DateTimeField()),
                (
                    "group",
                    models.TextField(
                        db_default="", help_text="The fingerprint of its error. Empty until that has been read."
                    ),
                ),
                (
                    "run",
                    models.OneToOneField(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="engine.run",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
                "indexes": [models.Index(fields=["group", "id"], name="failure_by_group")],
            },
        ),
    ]
