"""The pages of the stop switch, of limits, and of a restored database."""
