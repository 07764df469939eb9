"""What needs a person, with its cause and its remedy."""
