"""The fates of these columns under erasure, for tests/privacy/test_columns.py."""

COLUMNS = {
    "schedules.Schedule": {
        "blanked": "input_box",
        "staff": "name title",
        "clean": """id keyring seq head workflow version cron zone overlaps catches_up input_by requested_by barred
            revision next_at reached paused_by mishap removed_at""",
    },
}
