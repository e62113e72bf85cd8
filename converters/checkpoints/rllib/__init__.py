"""RLlib: the folder of an RLModule, of a MultiRLModule or of an Algorithm."""

from .policy import read_policy

__all__ = ["read_policy"]
