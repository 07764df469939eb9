"""Takes each guard out in turn, and looks for a test that notices. `make mutants` runs it."""
