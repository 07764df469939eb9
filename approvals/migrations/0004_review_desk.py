"""Stages, questions, delegation, reminders and outsiders' links."""

import uuid

import django.contrib.postgres.fields
import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("approvals", "0003_kinds_for_operators"),
        ("audit", "0002_clock_and_append_only"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Delegation",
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
                ("starts_at", models.DateTimeField()),
                ("ends_at", models.DateTimeField()),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.AddField(
            model_name="decision",
            name="on_behalf_of",
            field=models.TextField(blank=True, help_text="Whose delegate the actor was."),
        ),
        migrations.AddField(
            model_name="decision",
            name="rule",
            field=models.TextField(blank=True, help_text="The rule that decided, with the version of the policy."),
        ),
        migrations.AddField(
            model_name="decision",
            name="stage",
            field=models.SmallIntegerField(default=0, help_text="The index of the stage at which it counts."),
        ),
        migrations.AddField(
            model_name="obligation",
            name="assignee",
            field=models.TextField(blank=True, help_text="Who has claimed it, or been handed it."),
        ),
        migrations.AddField(
            model_name="obligation",
            name="audience",
            field=django.contrib.postgres.fields.ArrayField(
                base_field=models.TextField(), default=list, help_text="Every group that it has been before.", size=None
            ),
        ),
        migrations.AddField(
            model_name="obligation",
            name="counted",
            field=django.contrib.postgres.fields.ArrayField(
                base_field=models.TextField(),
                default=list,
                help_text="Who has approved this revision, or for whom.",
                size=None,
            ),
        ),
        migrations.AddField(
            model_name="obligation",
            name="escalate_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="obligation",
            name="is_escalated",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="obligation",
            name="is_undecidable",
            field=models.BooleanField(default=False, help_text="Too few people are able to decide it."),
        ),
        migrations.AddField(
            model_name="obligation",
            name="link_digest",
            field=models.BinaryField(help_text="Of the token by which an outsider may answer.", null=True),
        ),
        migrations.AddField(
            model_name="obligation",
            name="link_until",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="obligation",
            name="remind_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="obligation",
            name="stage",
            field=models.SmallIntegerField(default=0, help_text="The index of the stage that it waits at."),
        ),
        migrations.AlterField(
            model_name="decision",
            name="account",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.PROTECT, related_name="+", to=settings.AUTH_USER_MODEL
            ),
        ),
        migrations.AlterField(
            model_name="obligation",
            name="kind",
            field=models.TextField(
                choices=[
                    ("approval", "Approval"),
                    ("question", "Question"),
                    ("in_doubt", "In doubt"),
                    ("undo_failed", "Undo failed"),
                    ("repeat", "Repeat"),
                ]
            ),
        ),
        migrations.AlterField(
            model_name="obligation",
            name="quorum",
            field=models.SmallIntegerField(default=1, help_text="Of the stage that it waits at."),
        ),
        migrations.AlterField(
            model_name="obligation",
            name="reviewers",
            field=django.contrib.postgres.fields.ArrayField(
                base_field=models.TextField(), help_text="The groups whose members may decide it now.", size=None
            ),
        ),
        migrations.AddIndex(
            model_name="obligation",
            index=models.Index(
                condition=models.Q(("status", "pending")), fields=["remind_at"], name="obligation_to_remind"
            ),
        ),
        migrations.AddIndex(
            model_name="obligation",
            index=models.Index(
                condition=models.Q(("status", "pending")), fields=["escalate_at"], name="obligation_to_escalate"
            ),
        ),
        migrations.AddIndex(
            model_name="obligation",
            index=models.Index(
                condition=models.Q(("link_digest__isnull", False)), fields=["link_digest"], name="obligation_by_link"
            ),
        ),
        migrations.AddField(
            model_name="delegation",
            name="delegate",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT, related_name="+", to=settings.AUTH_USER_MODEL
            ),
        ),
        migrations.AddField(
            model_name="delegation",
            name="giver",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT, related_name="+", to=settings.AUTH_USER_MODEL
            ),
        ),
        migrations.AddField(
            model_name="delegation",
            name="keyring",
            field=models.ForeignKey(
                db_index=False, on_delete=django.db.models.deletion.PROTECT, related_name="+", to="audit.keyring"
            ),
        ),
        migrations.AddConstraint(
            model_name="delegation",
            constraint=models.CheckConstraint(
                condition=models.Q(("giver", models.F("delegate")), _negated=True), name="delegation_to_another"
            ),
        ),
        migrations.RunSQL(
            """
            SET CONSTRAINTS ALL IMMEDIATE;
            UPDATE approvals_obligation SET audience = reviewers, counted = array(
                SELECT actor FROM approvals_decision WHERE obligation_id = approvals_obligation.id AND choice = 'approve'
            )
            """
        ),
    ]
