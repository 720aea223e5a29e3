"""Measures real brokers beside the tools that people would use instead. Run it with `make bench`."""
