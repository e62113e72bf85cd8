"""The graph as it is once a runtime has dropped the nodes that do nothing."""

from .nodes import Node, Value


def is_noop(node: Node) -> bool:
    """Whether the first output of `node` is its first input, unchanged."""
    if node.op in ("Identity", "Dropout"):
        return True
    if node.op == "Cast":
        return node.input().known_dtype is not None and node.input().known_dtype == node.output.known_dtype
    if node.op in ("Reshape", "Expand"):
        shape = node.input().known_shape
        return shape is not None and None not in shape and shape == node.output.known_shape
    return False


def source(value: Value) -> Value:
    """The value that `value` is a plain copy of."""
    while (node := value.producer) is not None and value is node.outputs[0] and is_noop(node):
        value = node.input()
    return value


def copies(value: Value) -> list[Value]:
    """`value` and every plain copy that is made of it."""
    found = [value]
    for copy in found:
        found += [node.output for node in copy.readers if _copies(node, copy)]
    return found


def readers(value: Value) -> list[Node]:
    """The nodes that do something with `value` or with a copy of it."""
    return list(dict.fromkeys(node for copy in copies(value) for node in copy.readers if not _copies(node, copy)))


def _copies(node: Node, value: Value) -> bool:
    return node.optional_input(0) is value and is_noop(node)
