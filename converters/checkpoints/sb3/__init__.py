"""Stable-Baselines3 and sb3-contrib: the zip file that `model.save` writes."""

from .policy import read_policy

__all__ = ["read_policy"]
