"""Django's PostgreSQL backend, with one change to how it takes connections from the pool."""
