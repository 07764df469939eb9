"""An MCP server that stands in front of another, and has its tools' calls approved. It needs no Django."""
