"""The encodings that carry a transfer over a link."""
