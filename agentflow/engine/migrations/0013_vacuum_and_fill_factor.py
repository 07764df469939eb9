from django.db import migrations

# Rows that change again and again get room on their own page. By default a table is vacuumed once a fifth of it is
# dead, which with a million finished runs lets the small indexes of live work fill with dead entries first.
CHANGING = {"engine_run": 85, "engine_effect": 90, "approvals_obligation": 90}
SET = "fillfactor = {}, autovacuum_vacuum_scale_factor = 0.02, autovacuum_analyze_scale_factor = 0.02"
RESET = "fillfactor, autovacuum_vacuum_scale_factor, autovacuum_analyze_scale_factor"


class Migration(migrations.Migration):
    dependencies = [("engine", "0012_cheaper_steps")]

    operations = [
        migrations.RunSQL(f"ALTER TABLE {table} SET ({SET.format(fill)})", f"ALTER TABLE {table} RESET ({RESET})")
        for table, fill in CHANGING.items()
    ]
