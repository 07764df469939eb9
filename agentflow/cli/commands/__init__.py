"""What each command does. `cli.arguments` declares them."""
