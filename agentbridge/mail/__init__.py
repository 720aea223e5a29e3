"""Storing, routing and reading messages."""

from agentbridge.mail.sql import store

__all__ = ["store"]
