"""Any torch module: TorchScript, a `.pt2` program, a pickled module, or a state dict with a factory."""

from .policy import read_policy

__all__ = ["read_policy"]
