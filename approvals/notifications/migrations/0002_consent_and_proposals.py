"""Each person's consent to deciding in Slack, and channels that wait for a second admin."""

import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("approvals", "0005_inbox"),
        ("notifications", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Proposal",
            fields=[
                (
                    "obligation",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="approvals.obligation",
                    ),
                ),
                ("options_box", models.BinaryField()),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.AddField(
            model_name="contact",
            name="slack_consent",
            field=models.TextField(blank=True, help_text="To which member id and Slack app the person has agreed."),
        ),
    ]
