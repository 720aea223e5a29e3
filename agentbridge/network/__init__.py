"""Pairings and the encrypted links between them. Mail and transfers register for their own records."""
