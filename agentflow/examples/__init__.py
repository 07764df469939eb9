"""Reference workflows, written on the public API."""
