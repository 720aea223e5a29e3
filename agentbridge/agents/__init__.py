"""Coding agents as peers: the MCP server, the hooks that announce mail, and their registration with each client."""
