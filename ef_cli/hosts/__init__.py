"""What runs inside coding agents: the MCP server, the hook, and their registration."""
