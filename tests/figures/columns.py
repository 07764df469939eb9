"""The fates of these columns under erasure, for tests/privacy/test_columns.py."""

COLUMNS = {
    "figures.Sum": {"clean": "span measure part start workflow amounts slowest lowest highest"},
    "figures.Report": {"clean": "id sums"},
    "figures.Progress": {"clean": "id through gaps hinted_at"},
}
