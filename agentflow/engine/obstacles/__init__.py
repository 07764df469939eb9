"""What can hold a call back although it may be made: a stop, a limit, or a restored database."""
