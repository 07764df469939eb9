"""A run's side of obligations: asking people, and what follows from their decisions."""
