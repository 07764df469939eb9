"""The fates of these columns under erasure, for tests/privacy/test_columns.py."""

COLUMNS = {
    "engine.Stop": {
        "staff": "reason",
        "clean": "id workflow action is_for_restore placed_by placed_at lifted_by lifted_at",
    },
}
