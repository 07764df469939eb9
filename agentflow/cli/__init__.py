"""The commands, the embedded servers and the supervisor."""
