"""What to do after a refusal. A step is suggested only once a conversion with it has succeeded."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from ..checks.findings import Finding, Severity
from ..checks.graph import Graph, Node, Value
from ..checks.releases import described_targets
from ..checks.stated_inputs import StatedInputs
from .options import ConversionOptions, NextStep

_LAYERS = ("Conv", "ConvTranspose", "GRU", "Gemm", "LSTM", "MatMul", "RNN")

Attempt = Callable[[ConversionOptions], bool]
"""Whether the refused model converts with these options."""


@dataclass(frozen=True)
class _Change:
    options: ConversionOptions
    arguments: tuple[str, ...] = ()
    effects: tuple[str, ...] = ()

    def plus(self, arguments: Sequence[str], effect: str, **changed: object) -> "_Change":
        return _Change(replace(self.options, **changed), (*self.arguments, *arguments), (*self.effects, effect))


def find_next_step(
    graph: Graph, left: Sequence[Finding], options: ConversionOptions, attempt: Attempt
) -> NextStep | None:
    """`graph` is the model before the repair, and `left` what the repair could not cure."""
    errors = [finding for finding in left if finding.severity is Severity.ERROR]
    for change in _changes(graph, errors, _Change(options)):
        if attempt(change.options):
            return NextStep(change.arguments, "; ".join(change.effects))
    return None


def _changes(graph: Graph, errors: Sequence[Finding], base: _Change) -> Iterator[_Change]:
    """The least drastic first."""
    if any(_asks_for(error, "--input-value", "--input-range") for error in errors):
        # Only the user knows those numbers, and the advice beside the error asks for them.
        yield from _upgrades(base)
        return
    unhinted = [error for error in errors if not _asks_for(error, "--allow-lossy", "--input-shape")]
    hinted = base
    if any(_asks_for(error, "--allow-lossy") for error in errors):
        hinted = hinted.plus(["--allow-lossy"], "the results change a little, and are reported", allow_lossy=True)
    pins = any(_asks_for(error, "--input-shape") for error in errors)
    for change in _pinned(graph, hinted) if pins else [hinted]:
        if unhinted:
            change = _cut(graph, unhinted, change)
        if change is not None and change != base:
            yield change
    if len(unhinted) < len(errors) and (change := _cut(graph, errors, base)):
        yield change
    yield from _upgrades(base)


def _asks_for(error: Finding, *flags: str) -> bool:
    return any(flag in error.advice for flag in flags)


def _pinned(graph: Graph, base: _Change) -> Iterator[_Change]:
    """Sizes that the graph accepts, as an example: first with the batch left open, then with a batch of 1."""
    sizes = graph.traces[0].sizes
    opened = {value: dims for value, dims in graph.input_dims.items() if any(isinstance(dim, str) for dim in dims)}
    batch = {dims[0] for dims in opened.values()} - {dim for dims in opened.values() for dim in dims[1:]}
    for first in ("batch", 1):
        shapes = {
            value.name: [dim if isinstance(dim, int) else first if dim in batch else sizes[dim] for dim in dims]
            for value, dims in opened.items()
        }
        shapes = {name: shape for name, shape in shapes.items() if any(isinstance(size, int) for size in shape)}
        arguments = [word for name, shape in shapes.items() for word in ("--input-shape", _typed(name, shape))]
        # Without an open batch, the second choice would only repeat the first.
        if shapes and (first == "batch" or any(isinstance(dim, str) for dim in batch)):
            effect = "the sizes are then fixed, so put in those that the game uses"
            yield base.plus(arguments, effect, inputs=StatedInputs.parse(input_shape=shapes))


def _typed(name: str, shape: Sequence[int | str]) -> str:
    return f"{name}={','.join(map(str, shape))}"


def _cut(graph: Graph, errors: Sequence[Finding], base: _Change) -> _Change | None:
    """Leave out the faulty nodes, if they only prepare the inputs or only process the results."""
    names = {name.partition("~")[0] for error in errors for name in error.nodes}
    faulty = {node for node in graph.live if node.name.partition("~")[0] in names}
    layers = {node for node in graph.live if node.op in _LAYERS}
    before_layers, after_layers = _upstream(graph, layers), _downstream(graph, layers)
    front, back = faulty - after_layers, faulty & after_layers
    if not faulty or not back.isdisjoint(before_layers):
        return None
    if not layers:
        front, back = set(), faulty
    change = base
    if tail := _downstream(graph, back | (front - before_layers)):
        handed = [value for node in graph.nodes() if node in tail for value in node.sources]
        kept = [value for value in (*graph.outputs, *handed) if value.producer and value.producer not in tail]
        outputs = _names([value for value in kept if value.is_output or not value.needs_no_data])
        if not outputs:
            return None
        effect = f"the model then ends at {_quoted(outputs)}, and the game does the rest"
        change = change.plus(["--outputs", ",".join(outputs)], effect, outputs=outputs)
    if head := _upstream(graph, front & before_layers):
        made = [value for node in graph.nodes() if node in head & faulty for value in node.results]
        starts = _names([value for value in made if not head.issuperset(graph.live.intersection(value.readers))])
        effect = f"the model then starts at {_quoted(starts)}, which the game provides"
        change = change.plus(["--start-at", ",".join(starts)], effect, start_at=starts)
    return change


def _upstream(graph: Graph, nodes: set[Node]) -> set[Node]:
    """`nodes`, and all that they depend on."""
    found = set(nodes)
    for node in reversed(graph.nodes()):
        if node in found:
            found.update(value.producer for value in node.sources if value.producer)
    return found


def _downstream(graph: Graph, nodes: set[Node]) -> set[Node]:
    """`nodes`, and the live nodes that depend on them."""
    found = set(nodes)
    for node in graph.nodes():
        if node in found:
            found.update(reader for value in node.results for reader in value.readers if reader in graph.live)
    return found


def _names(values: Sequence[Value]) -> list[str]:
    return list(dict.fromkeys(value.name for value in values))


def _quoted(names: Sequence[str]) -> str:
    return ", ".join(f"'{name}'" for name in names)


def _upgrades(base: _Change) -> Iterator[_Change]:
    """The newest measured release, unless ML-Agents dictates the runtime."""
    targets = base.options.targets
    measured = [target for target in described_targets(targets[0].backend) if target.release.evidence == "measured"]
    newest = measured[-1]
    if all(target.agents is None and target.release.order < newest.release.order for target in targets):
        effect = f"the project must then move to {newest.name}, which replaces the target that you gave"
        yield base.plus(["--target", newest.name], effect, targets=[newest])
