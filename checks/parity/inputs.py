"""Seeded inputs that suit what a model does with them."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import onnx
from onnx import shape_inference

from ..errors import InputError
from ..text import bracketed
from .operands import OPERANDS, WHOLE_OPERANDS, Use
from .session import RunError
from .skeleton import Feed, Port, Skeleton, all_nodes, attribute

MAX_INPUT_ELEMENTS = 200_000_000
_FREE_SIZES = (3, None, 32, 1, 224)
"""Sizes to try in turn for dynamic axes other than the batch. None is the batch size."""
_OPERAND_ATTEMPTS = 60
_KEEPS_VALUES = {"Cast", "Flatten", "Identity", "Reshape", "Squeeze", "Transpose", "Unsqueeze"}


@dataclass(frozen=True)
class Style:
    """What the numbers are like."""

    scale: float = 1.0
    as_in_play: bool = False
    """Images are in range, entity lists end in padding, and indices count from the start."""
    positive: bool = False
    on_grid: bool = False
    """Multiples of one half, which hit zeros, ties and thresholds exactly."""


AS_IN_PLAY = Style(as_in_play=True)


class InputMaker:
    """Makes feeds for one model. `pinned` holds the inputs of another, whose fixed sizes the feeds must have too."""

    def __init__(self, skeleton: Skeleton, seed: int, pinned: Mapping[str, Port] | None = None) -> None:
        self._skeleton = skeleton
        self._random = np.random.default_rng(seed)
        self._readers: dict[str, list[tuple[onnx.NodeProto, int]]] = defaultdict(list)
        for node in all_nodes(skeleton.graph.node):
            for position, name in enumerate(node.input):
                self._readers[name].append((node, position))
        self._uses = {name: self._find_uses(name) for name in skeleton.inputs}
        self._pinned: dict[object, int] = {}
        self._batch_axes: set[object] = set()
        for port in skeleton.inputs.values():
            self._read_axes(port, (pinned or {}).get(port.name))
        self._free_size = _FREE_SIZES[0]

    def _read_axes(self, port: Port, other: Port | None) -> None:
        dynamic = {
            axis: size or (port.name, axis) for axis, size in enumerate(port.shape or ()) if not isinstance(size, int)
        }
        named = [key for key in dynamic.values() if isinstance(key, str) and "batch" in key.lower()]
        self._batch_axes.update(named or list(dynamic.values())[:1])
        if other and other.shape and len(other.shape) == len(port.shape or ()):
            self._pinned |= {key: size for axis, key in dynamic.items() if isinstance(size := other.shape[axis], int)}

    def batch_axis(self, name: str) -> int | None:
        """The axis of an input that grows with the batch."""
        shape = self._skeleton.inputs[name].shape or ()
        keys = [size or (name, axis) for axis, size in enumerate(shape)]
        return next(
            (axis for axis, key in enumerate(keys) if key in self._batch_axes and key not in self._pinned), None
        )

    def batch_size(self, feed: Feed) -> int:
        """The batch size of a feed; for a model of fixed sizes, the length of its first input."""
        for name in self._skeleton.inputs:
            if name in feed and (axis := self.batch_axis(name)) is not None:
                return feed[name].shape[axis]
        return next((len(array) for array in feed.values() if array.ndim > 1), 1)

    def make(self, batch: int, style: Style = AS_IN_PLAY) -> Feed:
        return {name: self.make_input(name, batch, style) for name in self._skeleton.inputs}

    def make_runnable(self, batch: int, style: Style, run: Callable[[Feed], Feed]) -> tuple[Feed, Feed]:
        """A feed that `run` accepts and its results, if possible with the output shapes that the model declares."""
        steered = any(self._operand(port) for port in self._skeleton.inputs.values())
        sizes = dict.fromkeys([self._free_size, *_FREE_SIZES])
        accepted, errors, tried = None, [], set()
        for self._free_size in sizes:
            shapes = tuple(self._sized(port, batch) for port in self._skeleton.inputs.values())
            if shapes in tried:
                continue
            tried.add(shapes)
            for _ in range(_OPERAND_ATTEMPTS if steered else 1):
                feed = self.make(batch, style)
                try:
                    results = run(feed)
                except RunError as error:
                    errors.append(error)
                    continue
                accepted = accepted or (feed, results)
                if all(port.fits(results[name].shape) for name, port in self._skeleton.outputs.items()):
                    return feed, results
            if accepted:
                return accepted
        self._free_size = next(iter(sizes))
        raise errors[0]

    def make_input(self, name: str, batch: int, style: Style = AS_IN_PLAY) -> np.ndarray:
        port = self._skeleton.inputs[name]
        if port.dtype is None:
            raise InputError(f"input '{name}' is not a tensor, so no values can be made for it")
        shape = self._sized(port, batch)
        if math.prod(shape) > MAX_INPUT_ELEMENTS:
            raise InputError(
                f"input '{name}' of shape {bracketed(shape)} is over the limit of {MAX_INPUT_ELEMENTS:,} values"
            )
        if math.prod(shape) == 0:
            return np.zeros(shape, port.dtype)
        if port.dtype.kind == "O":
            return np.asarray(self._random.choice(["a", "b", "A b"], shape), object)
        return np.asarray(self._values(port, shape, batch, style)).astype(port.dtype)

    def _sized(self, port: Port, batch: int) -> tuple[int, ...]:
        def size_of(axis: int, size: int | str | None) -> int:
            if isinstance(size, int):
                return size
            key = size or (port.name, axis)
            return self._pinned.get(key, batch if key in self._batch_axes else self._free_size or batch)

        shape = (batch, None) if port.shape is None else port.shape
        return tuple(size_of(axis, size) for axis, size in enumerate(shape))

    def _values(self, port: Port, shape: tuple[int, ...], batch: int, style: Style) -> np.ndarray:
        assert port.dtype is not None
        if operand := self._operand(port):
            node, make = operand
            negative = not (style.as_in_play or style.positive) and port.dtype.kind != "u"
            use = Use(
                node,
                shape,
                lambda name: self._sized(self._inferred[name], batch),
                self._constants,
                self._random,
                negative,
            )
            with suppress(LookupError, ValueError):
                values = make(use).reshape(shape)
                return np.abs(values) if port.dtype.kind == "u" else values
            return self._random.integers(1, 2, shape, endpoint=True)
        if "mask" in port.name.lower() and (port.dtype.kind != "f" or not self._read_by(port, "Attention")):
            return self._mask(port, shape)
        if port.dtype.kind == "b":
            return self._random.random(shape) < self._random.random() if style.on_grid else self._mask(port, shape)
        if port.dtype.kind in "iu":
            return self._whole_numbers(port.dtype, shape, style)
        return self._floats(port, shape, style)

    def _whole_numbers(self, dtype: np.dtype, shape: tuple[int, ...], style: Style) -> np.ndarray:
        if dtype.itemsize == 1 and not style.on_grid:
            return self._random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, endpoint=True)
        high = 2 if style.as_in_play or style.on_grid else math.ceil(8 * style.scale)
        low = 0 if style.as_in_play or dtype.kind == "u" else -high
        return self._random.integers(1 if style.positive else low, high, shape, endpoint=True)

    def _floats(self, port: Port, shape: tuple[int, ...], style: Style) -> np.ndarray:
        if style.as_in_play and len(shape) == 4:
            return self._random.random(shape, np.float32) * (255 if self._takes_bytes(port) else 1)
        if style.positive:
            return self._random.uniform(0.05, 1, shape) * style.scale
        values = np.asarray(self._random.standard_normal(shape, np.float32) * style.scale)
        if style.as_in_play and len(shape) == 3 and shape[1] > 1 and port.name.startswith(("obs", "entit")):
            return self._padded(port, values)
        if style.on_grid:
            values = np.round(values * 2) / 2
        if self._read_by(port, "IsNaN") or self._read_by(port, "IsInf"):
            special = self._random.choice([np.nan, np.inf, -np.inf], shape)
            values = np.where(self._random.random(shape) < 0.4, special, values)
        return values

    def _padded(self, port: Port, entities: np.ndarray) -> np.ndarray:
        """A buffer sensor's rows: at least one entity, then zeros."""
        batch, most, features = entities.shape
        present = self._random.integers(1, most, batch, endpoint=True)
        entities[np.arange(most) >= present[:, None]] = 0
        if self._takes_scrambled_buffer(port):
            return entities.reshape(batch, features, most).transpose(0, 2, 1).copy()
        return entities

    def _takes_scrambled_buffer(self, port: Port) -> bool:
        """Models for Barracuda get a buffer in channels-last order, and undo that with a Transpose and a Reshape."""
        readers = [node for node, _ in self._readers[port.name] if node.op_type != "Shape"]
        if len(readers) != 1 or readers[0].op_type != "Transpose" or attribute(readers[0], "perm") != [0, 2, 1]:
            return False
        return all(after.op_type in ("Reshape", "Shape") for after, _ in self._readers[readers[0].output[0]])

    def _mask(self, port: Port, shape: tuple[int, ...]) -> np.ndarray:
        """At least one allowed action in each branch. Other masks also get a zero, since 1 may mean "ignore"."""
        width = shape[-1] if shape else 1
        for_actions = "action" in port.name.lower()
        rows = self._random.random((math.prod(shape) // width, width)) < (0.8 if for_actions else 0.5)
        every_row = np.arange(len(rows))
        if for_actions:
            branches = self._constants.get("discrete_action_output_shape", np.zeros(1)).astype(int).ravel()
            start = 0
            for size in branches if branches.sum() == width and branches.min() > 0 else [width]:
                rows[every_row, start + self._random.integers(size, size=len(rows))] = True
                start += size
        elif width > 1:
            one, zero = self._random.random(rows.shape).argsort(1)[:, :2].T
            rows[every_row, one], rows[every_row, zero] = True, False
        return rows.reshape(shape)

    def _find_uses(self, name: str) -> list[tuple[onnx.NodeProto, int]]:
        """The nodes that read a value, also through nodes that only move its numbers."""
        uses, pending, seen = [], [name], {name}
        while pending:
            for node, position in self._readers[pending.pop()]:
                uses.append((node, position))
                passes_on = node.op_type in _KEEPS_VALUES and position == 0
                if passes_on and node.output[0] not in seen:
                    seen.add(node.output[0])
                    pending.append(node.output[0])
        return uses

    def _read_by(self, port: Port, op_type: str) -> bool:
        return any(node.op_type == op_type for node, _ in self._uses[port.name])

    def _operand(self, port: Port) -> tuple[onnx.NodeProto, Callable[[Use], np.ndarray]] | None:
        makers = OPERANDS | WHOLE_OPERANDS if port.dtype is not None and port.dtype.kind in "iu" else OPERANDS
        uses = self._uses[port.name]
        return next(((node, makers[node.op_type, at]) for node, at in uses if (node.op_type, at) in makers), None)

    def _takes_bytes(self, port: Port) -> bool:
        """Whether the model divides an image by 255 itself."""
        scaling = {"Div": 255, "Mul": 1 / 255}
        return any(
            np.allclose(self._constants[name], scaling[node.op_type])
            for node, _ in self._uses[port.name]
            if node.op_type in scaling
            for name in node.input
            if name in self._constants
        )

    @cached_property
    def _constants(self) -> dict[str, np.ndarray]:
        return self._skeleton.small_constants()

    @cached_property
    def _inferred(self) -> dict[str, Port]:
        """Every value whose rank is known."""
        graph = self._skeleton.graph
        with suppress(shape_inference.InferenceError):
            graph = shape_inference.infer_shapes(self._skeleton.model).graph
        ports = [Port.of(value) for value in (*graph.value_info, *graph.input, *graph.output)]
        ports += [Port(tensor.name, None, tuple(tensor.dims)) for tensor in graph.initializer]
        return {port.name: port for port in ports if port.shape is not None}
