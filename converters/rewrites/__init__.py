"""The rewrites. Every module below this package is loaded by `registry.rewrites`."""

from ..splice import Replacement
from .registry import Declined, Job, Site, model_rewrite, rewrite

__all__ = ["Declined", "Job", "Replacement", "Site", "model_rewrite", "rewrite"]
