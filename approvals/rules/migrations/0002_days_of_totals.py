"""A total knows its day, so that old ones can be removed. Those from before count as today's."""

import django.db.models.deletion
from django.db import migrations, models
from django.utils import timezone


class Migration(migrations.Migration):
    dependencies = [("rules", "0001_initial")]
    operations = [
        migrations.AddField(
            "tally", "day", models.DateField(db_index=True, default=timezone.localdate), preserve_default=False
        ),
        migrations.AlterField(
            "share",
            "tally",
            models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name="+", to="rules.tally"),
        ),
    ]
