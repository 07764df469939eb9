"""The indexes by which figures are counted, and the rows behind them found."""

from django.db import migrations

# So that counting reads no row. The price: with `step` in an index, moving to another step is no HOT update.
INDEXES = """
CREATE INDEX run_at_rest ON engine_run (workflow, step, status) WHERE status IN ('waiting', 'paused', 'failed');
CREATE INDEX obligation_waiting ON approvals_obligation (created_at) INCLUDE (reviewers, owner_kind, asked_by)
    WHERE status = 'pending';
"""

BEHIND_THE_SUMS = """
CREATE INDEX obligation_by_settling ON approvals_obligation (settled_at, id) WHERE settled_at IS NOT NULL;
CREATE INDEX cost_wasted ON engine_cost (outcome, at) WHERE outcome <> 'done';
"""


class Migration(migrations.Migration):
    replaces = [("figures", "0002_indexes_of_what_stands")]
    dependencies = [("figures", "0001_tables"), ("engine", "0002_sql")]
    operations = [migrations.RunSQL([INDEXES, BEHIND_THE_SUMS])]
