"""Records, framing, codes and names: values in, values out, with no I/O."""
