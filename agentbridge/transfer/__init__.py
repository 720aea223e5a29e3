"""Files and folders: one engine, and the dialects that carry it."""
