"""Django's PostgreSQL backend, with timeouts, prepared statements, and a pool that outlasts outages."""
