"""What an operator or an admin does to a run that has gone wrong."""
