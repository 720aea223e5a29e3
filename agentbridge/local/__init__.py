"""The server side of the local socket."""
