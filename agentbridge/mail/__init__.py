"""Who is online, and the storing and routing of their messages."""
