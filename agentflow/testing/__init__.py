"""Testing workflows on the real engine."""
