"""The checks of `agent-bridge doctor`. None starts a broker or changes a setting."""
