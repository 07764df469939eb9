"""The fates of these columns under erasure, for tests/privacy/test_columns.py."""

COLUMNS = {"audit.Holder": {"clean": "id name holds seen_at"}}
