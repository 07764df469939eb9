"""Homes that releases stored. Later versions must pass with the homes, their workflows and the test unchanged."""
