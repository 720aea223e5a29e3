"""Who is online here and on paired PCs, and what an address means."""
