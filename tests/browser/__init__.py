"""Tests in a real browser, which share one running demo."""
