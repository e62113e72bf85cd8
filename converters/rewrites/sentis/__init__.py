"""Repairs for the faults of Sentis and Inference Engine."""
