"""The fates of these columns under erasure, for tests/privacy/test_columns.py."""

COLUMNS = {
    # Only a finished run can be erased, and a run's rows in these two go before it finishes.
    "attention.Failure": {"clean": "id run workflow step cause at", "keyed": "group"},
    "attention.ApprovedCall": {"clean": "effect run approval action since is_read lapses_at"},
    "attention.Seen": {"clean": "kind through"},
    "attention.Alert": {"clean": "key is_raised turning_since words deliveries"},
    "attention.Watch": {"clean": "id began_at ended_at"},
}
