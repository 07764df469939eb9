"""Cases: a run seeded at some step, and what it should do next. docs/building/evals.md has their format."""
