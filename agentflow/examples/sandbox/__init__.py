"""The outside world that the examples talk to."""
