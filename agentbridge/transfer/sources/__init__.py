"""What is to be sent: choosing it, listing it and guarding it."""
