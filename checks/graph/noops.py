"""Looking through the nodes that do nothing."""

from .nodes import Node, Value


def source(value: Value) -> Value:
    """The value that `value` is a plain copy of."""
    while (node := value.producer) is not None and value is node.outputs[0] and _is_noop(node):
        value = node.input()
    return value


def _is_noop(node: Node) -> bool:
    """Whether the first output of `node` is its first input, unchanged."""
    if node.op in ("Identity", "Dropout"):
        return True
    if node.op == "Cast":
        return node.input().known_dtype is not None and node.input().known_dtype == node.output.known_dtype
    if node.op in ("Reshape", "Expand"):
        shape = node.input().known_shape
        return shape is not None and None not in shape and shape == node.output.known_shape
    return False
