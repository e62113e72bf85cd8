"""Play that ML-Agents' Demonstration Recorder saved as a .demo file."""

from .demo import Recording, read_demo

__all__ = ["Recording", "read_demo"]
