"""agentflow as an A2A agent, whose tasks are runs. Only `serving` needs the SDK."""
