"""Reading and checking what the environment and the home say. It needs no Django."""
