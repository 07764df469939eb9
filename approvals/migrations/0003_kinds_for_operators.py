"""Two more kinds of obligation for operators."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("approvals", "0002_guards"),
        ("audit", "0002_clock_and_append_only"),
    ]

    operations = [
        migrations.RemoveConstraint(
            model_name="obligation",
            name="only_doubt_has_no_deadline",
        ),
        migrations.AlterField(
            model_name="obligation",
            name="kind",
            field=models.TextField(
                choices=[
                    ("approval", "Approval"),
                    ("in_doubt", "In doubt"),
                    ("undo_failed", "Undo failed"),
                    ("repeat", "Repeat"),
                ]
            ),
        ),
        migrations.AddConstraint(
            model_name="obligation",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    ("kind__in", ["in_doubt", "undo_failed", "repeat"]), ("deadline__isnull", False), _connector="XOR"
                ),
                name="only_operators_have_no_deadline",
            ),
        ),
    ]
