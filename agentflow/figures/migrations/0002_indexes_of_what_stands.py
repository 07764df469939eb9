from django.db import migrations

# So that counting reads no row. The price: with `step` in an index, moving to another step is no HOT update.
INDEXES = """
CREATE INDEX run_at_rest ON engine_run (workflow, step, status) WHERE status IN ('waiting', 'paused', 'failed');
CREATE INDEX obligation_waiting ON approvals_obligation (created_at) INCLUDE (reviewers, owner_kind, asked_by)
    WHERE status = 'pending';
"""


class Migration(migrations.Migration):
    dependencies = [("figures", "0001_initial"), ("attention", "0002_triggers_and_indexes")]

    operations = [migrations.RunSQL([INDEXES], ["DROP INDEX run_at_rest, obligation_waiting"])]
