"""ML-Agents: the `checkpoint.pt` of the trainer, from release 0.26 on."""

from .policy import read_policy

__all__ = ["read_policy"]
