"""The steps of `agent-bridge connect`."""
