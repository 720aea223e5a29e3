"""Messages and files between coding agents on paired PCs. Scripts start at `agentbridge.client`."""

__version__ = "0.2.0"
