"""Copying the nodes of a subgraph or a function into the main graph.

No release has control flow, so an If, Loop or Scan is resolved as it is copied, however deeply it is nested.
"""

import itertools
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping, MutableMapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import cached_property, partial

import onnx
from onnx import numpy_helper

from ....checks import limits
from ....checks.graph import Node, Unknown, Value, noops
from ....checks.graph.bounds import bounds
from ....checks.graph.protos import declared_dims
from ....checks.graph.symbolic.algebra import Size
from ....checks.model_file import embed_tensor
from ...builder import Builder
from ...portable import entry, is_fixed, reshape_to, select, with_axis
from .. import Declined
from ..conditions import size_advice
from .speculation import always_throws, guarded, require_harmless, requirements_of

Scope = Mapping[str, Value | None]
Sequel = Callable[["Inliner", Sequence[Value]], object]
"""Copies what follows a node, given the results of that node."""
CONTROL_FLOW = ("If", "Loop", "Scan")

_FOLDED_ELEMENTS = 1_024  # enough for shapes and scalars, and too few to copy weights at every step
_NODES_AHEAD = 100
_LOOKS_AHEAD = 3


class Inliner:
    def __init__(self, build: Builder, looks_ahead: int = _LOOKS_AHEAD) -> None:
        self.build = build
        self._looks_ahead = looks_ahead
        self._constants: dict[bytes, Value] = {}
        self._is_taken: Value | None = None
        """Whether the original runs the nodes that are being copied. None if it always does."""

    def nodes(self, protos: Sequence[onnx.NodeProto], scope: MutableMapping[str, Value | None]) -> None:
        """Copy nodes that read the names in `scope`, and add their outputs to it."""
        for index, proto in enumerate(protos):
            if len(self.build.nodes) > limits.NODES:
                raise Declined(f"written out, it would have more than {limits.NODES:,} nodes")
            inputs = [_look_up(scope, name) if name else None for name in proto.input]
            node = Node(proto, self.build.graph.forms.of(proto, proto.input[:], proto.output[:]))
            node.set_inputs(inputs)
            node.set_outputs([])
            if node.op in CONTROL_FLOW:
                outputs = self.control_flow(node, scope, partial(_copy_rest, protos, index, scope))
            elif node.op == "Constant" and "value" in node.attributes:
                outputs = [self._stored(node.attribute("value"))]
            elif node.op == "Identity":
                outputs = inputs
            elif any(attribute.HasField("g") for attribute in proto.attribute):
                raise Declined(f"it holds a {node.op}, which has a subgraph of its own")
            else:
                nameless = onnx.NodeProto(op_type=node.op, domain=proto.domain, attribute=proto.attribute)
                inputs = inputs if self._is_taken is None else guarded(self.build, node, self._is_taken)
                copy = self.build.add(nameless, inputs, [bool(name) for name in proto.output])
                outputs = [value and self._folded(value) for value in copy.outputs]
            scope.update(zip(proto.output, outputs, strict=False))

    def control_flow(self, node: Node, scope: Scope, sequel: Sequel | None = None) -> list[Value]:
        if node.op == "If":
            return self._if(node, scope, sequel or partial(_copy_dependents, node))
        return self._loop(node, scope) if node.op == "Loop" else self._scan(node, scope)

    def _graph(self, graph: onnx.GraphProto, arguments: Sequence[Value], outer: Scope) -> list[Value]:
        own: dict[str, Value | None] = {tensor.name: self._stored(tensor) for tensor in graph.initializer}
        own.update(zip((put.name for put in graph.input), arguments, strict=False))
        scope = ChainMap(own, outer)  # pyright: ignore[reportArgumentType]  (only the first map is written to)
        self.nodes(graph.node, scope)
        return [result for put in graph.output if (result := _look_up(scope, put.name)) is not None]

    def _if(self, node: Node, scope: Scope, sequel: Sequel) -> list[Value]:
        condition, branches = node.input(), [node.attribute("then_branch"), node.attribute("else_branch")]
        if (truth := known_truth(condition)) is not None:
            return self._graph(branches[0 if truth else 1], [], scope)
        start, advice, results, copied = len(self.build.nodes), condition_advice(condition), [], []
        for branch, is_taken in zip(branches, (condition, self.build.op("Not", condition)), strict=True):
            first = len(self.build.nodes)
            with self._only_if(is_taken, advice):
                results.append(self._graph(branch, [], scope))
            copied.append(self.build.nodes[first:])
        # Where the original can only throw, anything is as good.
        is_doomed = [always_throws(nodes) for nodes in copied]
        if not any(is_doomed) and not _have_equal_shapes(*results):
            is_doomed = [self._throws_after(values, sequel) for values in results]
        if any(is_doomed):
            del self.build.nodes[start:]
            return self._graph(branches[is_doomed[0]], [], scope)
        selected = self._selected(condition, *results)
        granted = self._granted | (requirements_of(copied[0]) & requirements_of(copied[1]))
        require_harmless([*copied[0], *copied[1]], granted, advice)
        return selected

    def _throws_after(self, results: Sequence[Value], sequel: Sequel) -> bool:
        if not self._looks_ahead:
            return False
        trial = Inliner(Builder(self.build.graph, "trial"), self._looks_ahead - 1)
        with suppress(Declined, Unknown):
            sequel(trial, results)
        return always_throws(trial.build.nodes)

    @contextmanager
    def _only_if(self, condition: Value, advice: str = "") -> Iterator[None]:
        outer, own = self._is_taken, reshape_to(self.build, condition, [1])
        self._is_taken = own if outer is None else self.build.op("And", outer, own)
        first = len(self.build.nodes)
        try:
            yield
        except (Declined, Unknown) as refusal:
            del self.build.nodes[first:]  # They were not certain to run, so their failures prove nothing.
            if "--input-value" in str(refusal) or not advice:
                raise
            raise Declined(f"{refusal}{advice}") from refusal
        finally:
            self._is_taken = outer

    @cached_property
    def _granted(self) -> set[Size]:
        """What the rest of the model requires in any case."""
        return requirements_of(node for node in self.build.graph.live if node.op not in CONTROL_FLOW and node.results)

    def _loop(self, node: Node, scope: Scope) -> list[Value]:
        count, condition = node.optional_input(0), node.optional_input(1)
        carried = [node.input(index) for index in range(2, len(node.inputs))]
        if count is not None and not is_fixed(count):
            hint = "is dynamic; pin it with --input-shape" if count.needs_no_data else "depends on the data"
            hint += f"; if that never changes, pass --input-value {count.name}=N" if count.is_input else ""
            raise Declined(f"the number of its steps {hint}")
        goes_on = condition or self.build.constant(True)
        collected, granted = [], set(self._granted)
        for step in itertools.count() if count is None else range(count.array.item()):
            is_certain = is_fixed(goes_on)
            if is_certain and not goes_on.array.item():
                break
            _check_steps(step + 1)
            first = len(self.build.nodes)
            with nullcontext() if is_certain else self._only_if(goes_on):
                again, *results = self._graph(
                    node.attribute("body"), [self._counter(node, step), goes_on, *carried], scope
                )
            advanced, scanned = results[: len(carried)], results[len(carried) :]
            collected.append(scanned)
            if is_certain:
                goes_on, carried = again, advanced
                granted |= requirements_of(self.build.nodes[first:])
            elif scanned or count is None:
                raise Declined("the number of its steps depends on the data")
            else:
                require_harmless(self.build.nodes[first:], granted, "")
                carried = self._selected(goes_on, advanced, carried)
                goes_on = self.build.op("And", goes_on, again)
        if not collected and len(node.proto.output) > len(carried):
            raise Declined("it collects results, but has no steps")
        return [*carried, *(self._stacked(parts, 0) for parts in zip(*collected, strict=True))]

    def _counter(self, loop: Node, step: int) -> Value:
        """onnxruntime gives it the shape [1] if the body declares that, as torch's older exporter does."""
        declared = loop.attribute("body").input[:1]
        return self.build.ints([step] if declared and declared_dims(declared[0].type) == [1] else step)

    def _scan(self, node: Node, scope: Scope) -> list[Value]:
        if self.build.opset < 9:
            raise Declined("it has the form of opset 8: export with a later opset")
        kept = len(node.operands) - node.attribute("num_scan_inputs")
        state, sequences = node.operands[:kept], node.operands[kept:]
        axes = node.attribute("scan_input_axes") or [0] * len(sequences)
        backwards = node.attribute("scan_input_directions") or [0] * len(sequences)
        steps = sequences[0].size(axes[0])
        _check_steps(steps)
        collected = []
        for step in range(steps):
            entries = [
                entry(self.build, sequence, axis, steps - 1 - step if is_backward else step)
                for sequence, axis, is_backward in zip(sequences, axes, backwards, strict=True)
            ]
            results = self._graph(node.attribute("body"), [*state, *entries], scope)
            state = results[:kept]
            collected.append(results[kept:])
        outputs = list(zip(*collected, strict=True))
        axes = node.attribute("scan_output_axes") or [0] * len(outputs)
        backwards = node.attribute("scan_output_directions") or [0] * len(outputs)
        return state + [
            self._stacked(parts[::-1] if is_backward else parts, axis)
            for parts, axis, is_backward in zip(outputs, axes, backwards, strict=True)
        ]

    def _selected(self, condition: Value, chosen: list[Value], others: list[Value]) -> list[Value]:
        if not _have_equal_shapes(chosen, others):
            raise Declined(f"the shape of its result depends on its condition{condition_advice(condition)}")
        return [
            select(self.build, reshape_to(self.build, condition, [1] * one.rank), one, other)
            for one, other in zip(chosen, others, strict=True)
        ]

    def _stacked(self, parts: Sequence[Value], axis: int) -> Value:
        if any(part.known_shape is None for part in parts):
            return self.build.concat([self.build.unsqueeze(part, [axis]) for part in parts], axis)
        return self.build.concat([with_axis(self.build, part, axis) for part in parts], axis)

    def _folded(self, value: Value) -> Value:
        is_small = value.needs_no_data and value.graph.traces[0].samples[value].elements <= _FOLDED_ELEMENTS
        return self.build.constant(value.array, value.dtype) if is_small and is_fixed(value) else value

    def _stored(self, tensor: onnx.TensorProto) -> Value:
        """One constant for a tensor, however many steps read it."""
        key = tensor.SerializeToString()
        if key not in self._constants:
            copy = onnx.TensorProto.FromString(key)
            if copy.data_location == onnx.TensorProto.EXTERNAL:
                embed_tensor(copy, self.build.graph.folder)
            self._constants[key] = self.build.constant(numpy_helper.to_array(copy))
        return self._constants[key]


def known_truth(condition: Value) -> bool | None:
    """What `condition` is on every input that the model allows. None if it can be either."""
    if is_fixed(condition):
        return bool(condition.array.item())
    found = bounds(condition)
    return bool(found.low) if found.low == found.high else None


def condition_advice(condition: Value) -> str:
    """The end of a refusal: how the user can decide `condition`."""
    if condition.needs_no_data:
        return f". The condition tests dynamic sizes: {size_advice(condition)}"
    test = condition.producer
    tested = [condition] if test is None else [noops.source(value) for value in test.operands]
    tested = [value.producer.input() if value.producer and value.producer.op == "Cast" else value for value in tested]
    if names := [value.name for value in tested if value.is_input]:
        return f". If '{names[0]}' never changes, pass its value with --input-value {names[0]}=N"
    return ""


def _have_equal_shapes(ones: Sequence[Value], others: Sequence[Value]) -> bool:
    pairs = ((one.known_shape, other.known_shape) for one, other in zip(ones, others, strict=True))
    return all(one is not None and None not in one and one == other for one, other in pairs)


def _copy_rest(
    protos: Sequence[onnx.NodeProto], index: int, scope: Scope, inliner: Inliner, results: Sequence[Value]
) -> None:
    """The nodes of a body that follow the one at `index`."""
    own = dict[str, Value | None](zip(protos[index].output, results, strict=False))
    inliner.nodes(protos[index + 1 : index + 1 + _NODES_AHEAD], ChainMap(own, scope))  # pyright: ignore[reportArgumentType]


def _copy_dependents(node: Node, inliner: Inliner, results: Sequence[Value]) -> None:
    """The nodes of the main graph that depend on `node`."""
    graph, changed, protos = inliner.build.graph, set(node.results), [node.proto]
    for later in graph.nodes()[graph.position[node] :]:
        if later in graph.live and not changed.isdisjoint(later.sources):
            changed.update(later.results)
            protos.append(later.proto)
    _copy_rest(protos, 0, graph.values, inliner, results)


def _look_up(scope: Scope, name: str) -> Value | None:
    if name not in scope:
        raise Declined(f"its body reads '{name}' before anything defines it")
    return scope[name]


def _check_steps(steps: int) -> None:
    if not 0 < steps <= limits.UNROLLED_STEPS:
        raise Declined(f"only 1 to {limits.UNROLLED_STEPS:,} steps are unrolled")
