"""The dashboard's first page, and the workers."""
