"""What authors write against: workflows, actions and moves. Plain Python, with no Django."""
