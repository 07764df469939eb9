#!/usr/bin/env python
"""The same commands as `agentflow`."""

from agentflow.cli.main import main

if __name__ == "__main__":
    main()
