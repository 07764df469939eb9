from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("approvals", "0008_erasure"),
        ("audit", "0003_journals_and_seals"),
        ("engine", "0006_credentials"),
    ]

    operations = [
        migrations.AddField(
            model_name="run",
            name="erased_at",
            field=models.DateTimeField(help_text="When its erasure was ordered. Nothing changes it after.", null=True),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("erased_at", None), ("status__in", ["completed", "cancelled"])),
                fields=["workflow", "created_at", "id"],
                name="run_retained",
            ),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.CheckConstraint(
                condition=models.Q(("erased_at", None), ("status__in", ["completed", "cancelled"]), _connector="OR"),
                name="run_erased_once_over",
            ),
        ),
    ]
