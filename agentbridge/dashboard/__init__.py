"""The dashboard: a JSON API and a page, for a browser on this PC."""
