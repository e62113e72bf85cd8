"""Other ways to write the operators that both families miscompute."""

from ....checks.graph import Node, Value
from ...portable import along, reduced
from .. import Replacement, Site, rewrite


@rewrite("single-operand-mishandled")
def drop_single_operand_node(node: Node, site: Site) -> Value:
    """Remove a Min, Max, Mean or Sum of one input."""
    return node.input()


@rewrite("relu-of-infinity")
def relu_by_max(node: Node, site: Site) -> Value:
    """Write Relu with Max and Min, which keep infinities."""
    positive = site.op("Max", node.input(), 0)
    if node.op == "Relu":
        return positive
    return site.op("Add", positive, site.op("Mul", site.op("Min", node.input(), 0), node.attribute("alpha", 0.01)))


@rewrite("roi-align-not-shifted", lossy=True)
def shift_boxes(node: Node, site: Site) -> Replacement:
    """Move the boxes by half a pixel; those smaller than a pixel then count as one pixel."""
    boxes = site.op("Sub", node.input(1), 0.5 / node.attribute("spatial_scale", 1.0))
    return site.copy(node, [node.input(), boxes, node.input(2)], coordinate_transformation_mode="output_half_pixel")


@rewrite("batch-norm-training-mode")
def normalise_by_batch(node: Node, site: Site) -> Replacement:
    """Write out BatchNormalization with the statistics of the current batch."""
    x, momentum = node.input(), node.attribute("momentum", 0.9)
    axes = [0, *range(2, x.rank)]
    mean = reduced(site, "ReduceMean", x, axes)
    centred = site.op("Sub", x, mean)
    variance = reduced(site, "ReduceMean", site.op("Mul", centred, centred), axes)
    normal = site.op("Div", centred, site.op("Sqrt", site.op("Add", variance, node.attribute("epsilon", 1e-5))))
    scale, bias = (along(site, node.input(index), 1, x.rank) for index in (1, 2))

    def updated(stored: Value, current: Value) -> Value:
        share = site.op("Mul", site.reshape(current, [-1]), 1 - momentum)
        return site.op("Add", site.op("Mul", stored, momentum), share)

    result = site.op("Add", site.op("Mul", normal, scale), bias)
    return [result, updated(node.input(3), mean), updated(node.input(4), variance)]
