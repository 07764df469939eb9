"""Measurements of a real installation. Run each from the checkout, as `python -m benchmarks.NAME`."""
