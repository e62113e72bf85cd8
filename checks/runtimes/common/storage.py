"""How constants and weights are stored in the file."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from ...graph import Graph, Node
from ...rules import Effect, Hit, Runtime, graph_rule, node_rule, per_graph

if TYPE_CHECKING:
    from ...graph.stored import Stored

_HOLDERS = ("Constant", "ConstantOfShape")


@per_graph
def tensors(graph: Graph) -> list[tuple[Stored, Node | None]]:
    """Each stored tensor that has elements, with the node that holds it unless it is an initializer."""
    return [(stored, node) for stored, node in graph.stored if stored.elements and (not node or node.op in _HOLDERS)]


def storage_of(stored: Stored) -> tuple[str, str]:
    """The table of the release file that applies to a tensor, and its key there."""
    return "raw-constants" if stored.is_raw else "typed-constants", stored.dtype or ""


def is_list_of_halves(table: str, dtype: str) -> bool:
    return table == "typed-constants" and dtype.endswith("float16")


def _stored_as(graph: Graph, is_wanted: Callable[[str, str], bool]) -> list[tuple[str, str, Node | None]]:
    """The table, the type and the node of each tensor whose `storage_of` is wanted."""
    wanted = {storage for storage in _storages(graph) if is_wanted(*storage)}
    found = ((storage_of(stored), node) for stored, node in (tensors(graph) if wanted else ()))
    return [(*storage, node) for storage, node in found if storage in wanted]


@per_graph
def _storages(graph: Graph) -> set[tuple[str, str]]:
    return {storage_of(stored) for stored, _ in tensors(graph)}


@graph_rule("external-weights-unsupported", effect=Effect.IMPORT_ERROR, says=["Could not read tensor data"])
def external_weights_unsupported(graph: Graph, runtime: Runtime) -> Iterator[Hit]:
    """The importer cannot read weights from a second file.

    PyTorch's newer exporter writes the weights to NAME.onnx.data by default, however small they are.

    Export with `external_data=False`.
    """
    for stored, node in tensors(graph):
        if stored.is_external:
            yield Hit("the weights lie in a separate file, which the importer cannot read", node)


@graph_rule(
    "external-weights-misread",
    effect=Effect.WRONG_OUTPUT,
    says=["Could not read tensor data", "Sequence contains no matching element"],
)
def external_weights_misread(graph: Graph, runtime: Runtime) -> Iterator[Hit]:
    """The importer reads a weights file from front to back, and ignores the offsets.

    It takes the initializers in their listed order, and reads every Constant node from the first byte. A file with
    gaps, alignment, shared bytes or another order gives other weights than were saved.

    Export with `external_data=False`.
    """
    read_so_far: dict[str, int] = {}
    for stored, node in tensors(graph):
        if not stored.is_external:
            continue
        place = {entry.key: entry.value for entry in stored.proto.external_data}
        if (node is not None or "length" not in place) and runtime.has("external-weights-need-initializers"):
            message = "external weights are read only for initializers that state their length"
            yield Hit(message, node, effect=Effect.IMPORT_ERROR)
            continue
        start = 0 if node else read_so_far.get(place["location"], 0)
        if start != int(place.get("offset") or 0):
            yield Hit("external weights are read from the wrong place, since their offsets are ignored", node)
        if node is None:
            read_so_far[place["location"]] = start + int(place.get("length") or 0)


@graph_rule(
    "constant-unreadable",
    effect=Effect.IMPORT_ERROR,
    says=["Could not read tensor data for constant tensor", "Tensor data type"],
)
def constant_unreadable(graph: Graph, runtime: Runtime) -> Iterator[Hit]:
    """A constant is stored in a type or form that the importer cannot read.

    ONNX stores a tensor as raw bytes, as a typed list, or sparsely. Importers read only some types in the first two
    forms, and never the third.

    Store constants as raw float32, int32 or int64.
    """
    if graph.model.graph.sparse_initializer:
        yield Hit("the importer cannot read sparse constants")
    for table, dtype, node in _stored_as(graph, lambda table, dtype: not runtime.lists(table, dtype)):
        if table == "raw-constants":
            yield Hit(f"the importer cannot read {dtype} constants", node, says=f"Tensor data type {dtype}")
        else:
            yield Hit(f"the importer cannot read {dtype} constants that are stored as a typed list", node)


@graph_rule("float16-misread", effect=Effect.WRONG_OUTPUT)
def float16_misread(graph: Graph, runtime: Runtime) -> Iterator[Hit]:
    """16-bit floats that are stored as a typed list turn into garbage.

    ONNX keeps their bit patterns in a list of integers, and the importer does not decode them.

    Store the constants as raw bytes, or export in float32.
    """
    for table, dtype, node in _stored_as(graph, is_list_of_halves):
        if runtime.lists(table, dtype):
            yield Hit(f"{dtype} constants that are stored as a typed list are read as garbage", node)


@node_rule(
    "constant-attribute-unsupported",
    "Constant",
    effect=Effect.IMPORT_ERROR,
    says=["Couldn't find attribute value of type Tensor", "Constant: Required attribute"],
)
def constant_attribute_unsupported(node: Node, runtime: Runtime) -> Iterator[Hit]:
    """A Constant node gives its value in a short form that the importer does not know.

    Since opset 12 a Constant may use `value_float`, `value_ints` and the like in place of a `value` tensor.

    Use the `value` attribute, or an initializer.
    """
    for entry in node.form.attribute_protos:
        if entry.name != "value" and not runtime.lists("constant-attributes", entry.name):
            yield Hit("Constant is read only with a 'value' tensor, not in its short or sparse forms", node)
