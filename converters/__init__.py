"""Rewrites, and checkpoints into graphs."""
