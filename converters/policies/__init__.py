"""A policy, whatever it was loaded from, and the interfaces in which it can be written. Nothing here needs torch."""
