"""Storing, routing and reading messages."""
