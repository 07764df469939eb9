"""The tables of legal transitions, as triggers."""

from django.db import migrations

from agentflow.engine.statuses import EFFECT_TRANSITIONS, RUN_TRANSITIONS, guard_sql


class Migration(migrations.Migration):
    dependencies = [("engine", "0001_initial"), ("audit", "0002_clock_and_append_only")]
    operations = [
        migrations.RunSQL([guard_sql("engine_run", RUN_TRANSITIONS), guard_sql("engine_effect", EFFECT_TRANSITIONS)])
    ]
