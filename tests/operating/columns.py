"""The fates of these columns under erasure, for tests/privacy/test_columns.py."""

COLUMNS = {
    "engine.Stop": {
        "staff": "reason",
        "clean": "id workflow action is_for_restore placed_by placed_at lifted_by lifted_at",
    },
    "engine.ForgottenCall": {
        "keyed": "call place once",
        "clean": """id stop marks run_id effect_id ordinal workflow action action_version started_at word happened
            settled_by settled_at is_repeatable taken_by""",
    },
    "engine.StoredLimit": {"clean": "id kind name declared chosen chosen_by"},
    "engine.Passage": {"clean": "id limit at"},
}
