"""Following a tensor of the wrong size to the first node that notices."""

import heapq

from ...graph import Node

_COMBINING = ("Add", "Div", "Max", "Min", "Mul", "Sub", "Sum", "Where")


def first_to_notice(node: Node) -> Node | None:
    """A later node that reads the spatial size of the result of `node`, or needs it to fit something else."""
    graph, carriers = node.results[0].graph, set(node.results[:1])
    # In the graph's order, so that two branches that are both too small, as in a residual block, fit each other.
    pending = sorted(graph.position[reader] for reader in node.results[0].readers)
    seen = set(pending)
    while pending:
        reader = graph.nodes()[heapq.heappop(pending)]
        others = [value for value in reader.operands if value not in carriers and value.known_shape]
        has_own_size = any(size != 1 for value in others for size in value.shape[-2:])
        is_compared = (reader.op == "Concat" and others) or (reader.op in _COMBINING and has_own_size)
        if is_compared or reader.op in ("Gemm", "MatMul", "Reshape", "Shape", "Size"):
            return reader
        if not _drops_spatial_sizes(reader):
            carriers.update(reader.results)
            for position in {graph.position[later] for value in reader.results for later in value.readers} - seen:
                seen.add(position)
                heapq.heappush(pending, position)
    return None


def _drops_spatial_sizes(node: Node) -> bool:
    if not node.op.startswith("Reduce"):
        return node.op.startswith("Global")
    shape, axes = node.input().known_shape, node.optional_input(1)
    if not shape or (axes is not None and axes.constant is None):
        return True
    reduced = {axis % len(shape) for axis in node.ints("axes", 1) or range(len(shape))}
    return reduced.issuperset(range(2, len(shape)))
