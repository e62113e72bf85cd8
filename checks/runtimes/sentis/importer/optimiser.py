"""Runs the passes of the optimiser in the order of a release, and tells the rules what came of it."""

from ....graph import Graph, Node, Value
from ....rules import Hit, Runtime, per_runtime
from .aliases import judge_aliases, output_aliases
from .dense import fuse_dense
from .duplicates import find_duplicates
from .einsum import lowerings
from .fusion import fuse_formulas
from .inference import shape_inference
from .layers import Model, read_layers
from .linear import merge_into_dense, merge_linear_steps
from .scalar_steps import fuse_scalar_steps
from .simplify import simplify


def optimiser_faults(rule: str, graph: Graph, runtime: Runtime) -> list[Hit]:
    """Where the optimiser commits the fault that `rule` names."""
    return optimised(graph, runtime).faults.get(rule, [])


@per_runtime
def duplicate_faults(graph: Graph, runtime: Runtime) -> dict[str, list[Hit]]:
    """What the last pass, which merges equal layers, does wrong, by rule."""
    return find_duplicates(optimised(graph, runtime))


def constant_outputs_in_use(graph: Graph, runtime: Runtime) -> list[tuple[Node, Value]]:
    """The constant outputs that a layer still reads in the end, with the nodes that read them."""
    model = optimised(graph, runtime)
    read = {tensor for layer in model.layers for tensor in layer.inputs}
    values = [tensor.value for tensor in model.outputs if tensor.is_constant and tensor in read]
    return [
        (node, value)
        for value in values
        for node in value.readers
        if not model.known.constants.issuperset(node.results)
    ]


def survives(node: Node, runtime: Runtime) -> bool:
    """Whether `node` is still there to be run: not folded, merged away or left without a reader."""
    return node in _survivors(node.output.graph, runtime)


@per_runtime
def _survivors(graph: Graph, runtime: Runtime) -> set[Node]:
    return {layer.node for layer in optimised(graph, runtime).layers}


@per_runtime
def optimised(graph: Graph, runtime: Runtime) -> Model:
    model = read_layers(graph, shape_inference(graph, runtime), runtime)
    _PASSES_BY_GENERATION[runtime.number("optimiser-generation")](model)
    if graph.nodes("Einsum") and runtime.has("einsum-undoes-optimiser"):
        _undo_after_einsum(graph, model)
    return model


def _first_generation(model: Model) -> None:
    fuses_last = model.runtime.has("patterns-after-merging")
    model.drop_identities()
    model.drop_unused()
    simplify(model)
    if any(layer.op == "Identity" for layer in model.layers) and model.runtime.has("simplified-layers-dropped-early"):
        model.drop_identities()
    if not fuses_last:
        fuse_formulas(model)
        fuse_scalar_steps(model)
    fuse_dense(model)
    model.drop_unused()
    merge_linear_steps(model)
    if fuses_last:
        fuse_formulas(model)
        fuse_scalar_steps(model)


def _second_generation(model: Model) -> None:
    fuse_formulas(model)
    model.drop_identities()
    model.drop_unused()
    aliases = output_aliases(model)
    simplify(model)
    fuse_scalar_steps(model)
    model.drop_identities()
    judge_aliases(model, aliases)
    fuse_dense(model)
    model.drop_unused()
    merge_into_dense(model)


_PASSES_BY_GENERATION = {1: _first_generation, 2: _second_generation}


def _undo_after_einsum(graph: Graph, model: Model) -> None:
    """After it has lowered an Einsum, the importer goes back to its old list of layers, but keeps their new inputs."""
    if not any(all(step.is_possible for step in steps) for _, steps in lowerings(graph, model.known)):
        return
    reshapes = [layer for layer in model.layers if layer.op == "Reshape" and layer.inputs[-1].is_constant]
    is_rewired = model.has_merged or reshapes
    message = "an Einsum makes the importer discard half of its optimisations"
    model.faults = {"einsum-undoes-optimiser": [Hit(message, node) for node in graph.nodes("Einsum") if is_rewired]}
