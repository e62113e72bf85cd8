"""If, Loop and Scan."""

from ....checks.graph import Node
from .. import Replacement, Site, rewrite
from . import UNSUPPORTED
from .inlining import Inliner


@rewrite(UNSUPPORTED, ops=["If"])
def inline_branches(node: Node, site: Site) -> Replacement:
    """Keep the branch of an If that is always taken, or compute both and select one."""
    return Inliner(site).control_flow(node, site.graph.values)


@rewrite(UNSUPPORTED, ops=["Loop", "Scan"])
def unroll_loop(node: Node, site: Site) -> Replacement:
    """Unroll a Loop or Scan that has a fixed number of steps."""
    return Inliner(site).control_flow(node, site.graph.values)
