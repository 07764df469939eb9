"""Six processes on six hosts, under partitions and a rolling restart. `python -m tests.cluster` runs it."""
