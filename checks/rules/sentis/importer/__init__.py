"""A model of Sentis' importer: what it infers about a graph, and what its optimiser then does to it.

The passes follow the optimiser's order, on shapes and single numbers only. They do not compute weights.
"""

from ....graph import Graph
from ... import Hit, Runtime, per_runtime
from .beliefs import beliefs
from .dense import fuse_dense
from .duplicates import merge_duplicates
from .layers import read_layers, simplify
from .linear import merge_into_dense, merge_linear_steps
from .patterns import contract_patterns, contract_scalar_steps

__all__ = ["beliefs", "mishaps"]


@per_runtime
def mishaps(graph: Graph, runtime: Runtime) -> dict[str, list[Hit]]:
    """What goes wrong in the optimiser, by rule."""
    model = read_layers(graph, beliefs(graph, runtime), runtime)
    is_rebuilt = not runtime.has("patterns-match-loosely")
    contracts_last = runtime.has("patterns-after-merging")
    if is_rebuilt:
        contract_patterns(model)
    model.drop_identities()
    model.drop_unused()
    simplify(model)
    if is_rebuilt:
        contract_scalar_steps(model)
    if runtime.has("simplified-layers-dropped-early"):
        model.drop_identities()
    if not is_rebuilt and not contracts_last:
        contract_patterns(model)
        contract_scalar_steps(model)
    fuse_dense(model)
    if is_rebuilt:
        merge_into_dense(model)
    else:
        merge_linear_steps(model)
    if contracts_last:
        contract_patterns(model)
        contract_scalar_steps(model)
    if any(map(runtime.has, ("duplicate-outputs", "duplicate-split", "random-nodes-merged"))):
        merge_duplicates(model)
    return model.mishaps
