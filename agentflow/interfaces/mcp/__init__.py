"""agentflow as an MCP server."""
