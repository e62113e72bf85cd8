"""Operators that a release does not import."""

from collections.abc import Iterator

from ..graph import Node
from . import Effect, Hit, Runtime, node_rule


@node_rule("unsupported-operator", effect=Effect.IMPORT_ERROR, says=["Unknown type", "not supported"])
def unsupported_operator(node: Node, runtime: Runtime) -> Iterator[Hit]:
    """The importer does not know an operator.

    Importers go by the operator's name alone, and fail even if its result is constant or never used.

    Replace the layer with one that is built from supported operators, or upgrade the runtime.
    """
    if not runtime.imports(node.op):
        yield Hit(f"the importer does not know {node.op}", node)
