"""A request's page, and the pages that lead from it."""
