"""Scopes and expiry for tokens, links that set a password, and the changes that triggers note."""

import django.contrib.postgres.fields
import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

import audit.clock


class Migration(migrations.Migration):
    dependencies = [
        ("audit", "0002_clock_and_append_only"),
        ("accounts", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Change",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "account_id",
                    models.BigIntegerField(help_text="Whose journal; null for the installation's.", null=True),
                ),
                ("username", models.TextField()),
                ("kind", models.TextField()),
                ("about", models.TextField()),
                ("data", models.JSONField()),
                ("actor", models.TextField()),
                ("way", models.TextField()),
                ("at", models.DateTimeField()),
                ("transaction", models.BigIntegerField()),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.AddField(
            model_name="account",
            name="link_shown_to",
            field=models.TextField(
                blank=True, db_default="", default="", help_text="Who saw the last link by which the password was set."
            ),
        ),
        migrations.AddField(
            model_name="account",
            name="session_epoch",
            field=models.IntegerField(
                db_default=0,
                default=0,
                help_text="A trigger raises it at each switching off, and lets nothing lower it.",
            ),
        ),
        migrations.AddField(
            model_name="token",
            name="expires_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="token",
            name="label",
            field=models.TextField(blank=True, db_default=""),
        ),
        migrations.AddField(
            model_name="token",
            name="last_used_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="token",
            name="made_by",
            field=models.TextField(db_default="owner"),
        ),
        migrations.AddField(
            model_name="token",
            name="scopes",
            field=django.contrib.postgres.fields.ArrayField(
                base_field=models.TextField(),
                help_text="Null for all, including those of later versions.",
                null=True,
                size=None,
            ),
        ),
        migrations.CreateModel(
            name="PasswordLink",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("digest", models.BinaryField(unique=True)),
                ("made_by", models.TextField()),
                ("mailed_to", models.TextField(blank=True, help_text="Empty if it was shown to its maker.")),
                ("created_at", models.DateTimeField(db_default=audit.clock.Now())),
                ("expires_at", models.DateTimeField()),
                (
                    "account",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="links", to=settings.AUTH_USER_MODEL
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
    ]
