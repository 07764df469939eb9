"""`python -m agentflow`, which is how the supervisor starts each process."""

from agentflow.cli.main import main

main()
