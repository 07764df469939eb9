"""The pages of runs, and the dashboard."""
