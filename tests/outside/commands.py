"""The commands of the sample MCP server, and of a gateway."""

import sys
from pathlib import Path

SAMPLE = [sys.executable, str(Path(__file__).with_name("sample_mcp_server.py"))]
GATEWAY = [sys.executable, "-m", "agentflow", "gateway", "--reviewers", "finance"]
