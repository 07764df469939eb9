"""Long-term memory: entries that outlast runs, their indexes and their pages."""
