"""A script's calls beside the inputs and outputs of the models that they reach."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path

from ..errors import did_you_mean
from ..findings import Severity
from ..releases import Target
from ..text import bracketed, counted, first_few
from .csharp.heap import ModelAsset
from .csharp.runtime_api import Event, Graph, GraphInput, GraphOutput, Model, Output, Tensor, Worker
from .csharp.values import Value, all_of, each, only
from .documents import Place
from .script_runs import Run

Size = int | str | None
_SHAPE_NOT_FOLLOWED = "the tensor's shape could not be followed"


@dataclass(frozen=True)
class Port:
    name: str
    element: str | None
    """`float` or `int`, the two that Unity has."""
    shape: tuple[Size, ...] | None
    is_used: bool = True
    other_name: str | None = None
    """The one that it has on another of the targets."""


@dataclass(frozen=True)
class Signature:
    """What a script can ask of a model."""

    name: str
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...] | None
    inner_names: frozenset[str] = frozenset()
    """The other tensors, which Barracuda and the first Sentis may also give."""
    has_names: bool = True
    """False for a graph that the script builds, if one of its names cannot be told."""
    possible_outputs: frozenset[str] = frozenset()
    """Further names that an output of such a graph may carry."""
    keeps_state: bool = False
    """Barracuda feeds an LSTM's state itself."""


class Kind(StrEnum):
    INPUT = "input"
    OUTPUT = "output"
    TYPE = "type"
    SHAPE = "shape"
    UNSET = "unset"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class Misuse:
    kind: Kind
    message: str
    place: Place
    severity: Severity = Severity.ERROR
    callers: tuple[Place, ...] = ()
    further: Misuse | None = None
    """Another fault of the same call."""


Outcome = Misuse | None
"""None if the call fits."""


class CallChecker:
    def __init__(self, signatures: Mapping[Path, Signature], target: Target | None) -> None:
        self._signatures = signatures
        self._graphs: dict[Graph, Signature | None] = {}
        release = target.release if target and target.family == "sentis" else None
        generation = tuple(map(int, release.version.split(".")[:2])) if release else (2, 2)
        self._checks_shapes, self._checks_names = generation >= (2, 0), generation >= (1, 4)
        self._graphs_keep_names = generation >= (2, 2)

    def misuses(self, runs: Sequence[Run]) -> list[Misuse]:
        """A line is reported as unknown only if no run could follow it."""
        outcomes = [(event, self._outcome(event, run)) for run in runs for event in run.events or ()]
        by_line: dict[tuple[Place, str], list[Outcome]] = defaultdict(list)
        followed = {_call_id(event) for event, outcome in outcomes if not _is_unknown(outcome)}
        fitting_arms: dict[tuple[int, str], set[int]] = defaultdict(set)
        for event, outcome in outcomes:
            by_line[event.call.place, event.kind].append(outcome)
            for node, arm in event.call.circumstances.branches if outcome is None else ():
                fitting_arms[node, event.kind].add(arm)
        found = []
        for event, outcome in outcomes:
            now, alike = event.call.circumstances, by_line[event.call.place, event.kind]
            if outcome is None:
                continue
            if outcome.kind is Kind.UNKNOWN:
                is_named = all_of(event.key, str) or all_of(event.key, int)
                is_new = _call_id(event) not in followed if is_named else all(map(_is_unknown, alike))
                found += [outcome] * is_new
            elif now.is_guarded:
                found.append(_unknown(event, "the script may skip this call, or expect it to fail"))
            else:
                # The script may choose between calls, or skip one, according to the model that it is given.
                has_rival = any(fitting_arms[node, event.kind] - {arm} for node, arm in now.branches)
                is_doubtful = now.is_doubtful or has_rival or (now.branches and None in alike)
                severity = Severity.WARNING if is_doubtful else outcome.severity
                found.append(replace(outcome, severity=severity, callers=event.call.callers, further=None))
                if further := outcome.further:
                    milder = max(further.severity, severity, key=lambda one: one.order)
                    found.append(replace(further, severity=milder))
        return list(dict.fromkeys(found))

    def _outcome(self, event: Event, run: Run) -> Outcome:
        if event.kind == "load":
            return None
        subject = event.subject
        models = subject.models if isinstance(subject, Worker) else subject if isinstance(subject, frozenset) else ()
        signatures = [self._signature(model) for model in sorted(models, key=_order)]
        if not signatures or None in signatures:
            is_file_unread = models and all(self._is_unread(model) for model in models)
            return None if is_file_unread else _unknown(event, "the model could not be followed to this call")
        outcomes = [self._fit(event, signature, run) for signature in signatures if signature]
        return _mildest(outcomes)

    def _is_unread(self, model: object) -> bool:
        """The file is missing or unreadable, which is reported by itself."""
        asset = model.asset if isinstance(model, Model) else model
        return isinstance(asset, ModelAsset) and asset.path not in self._signatures

    def _signature(self, model: object) -> Signature | None:
        if isinstance(model, Graph):
            if model not in self._graphs:
                self._graphs[model] = None  # A graph that is rebuilt in a loop may contain itself.
                self._graphs[model] = None if model.is_edited else self._built(model)
            return self._graphs[model]
        if isinstance(model, Model):
            return None if model.is_edited else self._signature(model.asset)
        return self._signatures.get(model.path) if isinstance(model, ModelAsset) and model.path else None

    def _built(self, graph: Graph) -> Signature | None:
        """A port is called `input_0` and so on, unless the script names it or, from 2.2 on, it is a model's own."""
        inputs: list[Port] = []
        for added in graph.inputs.values():
            if (ports := self._graph_inputs(added)) is None:
                return None
            inputs += ports
        outputs = list(map(self._graph_output, graph.outputs.values()))
        names = [added.name for added in (*graph.inputs.values(), *graph.outputs.values()) if added.name]
        has_names = all(only(name, str) for name in names)
        possible = {port.name for port in outputs if port.name}
        if self._graphs_keep_names:  # A tensor may come through a call as it is, and so with its name.
            inner = [*graph.parts, *(model for added in graph.inputs.values() for model in added.models)]
            signatures = [self._signature(model) for model in inner]
            has_names &= all(one and one.has_names and one.outputs is not None for one in signatures)
            possible |= {port.name for one in signatures if one for port in one.outputs or ()}
        return Signature(
            "the graph that the script builds",
            _numbered(inputs, "input"),
            None if graph.has_more_outputs or not outputs else _numbered(outputs, "output"),
            has_names=has_names,
            possible_outputs=frozenset(possible),
        )

    def _graph_inputs(self, added: GraphInput) -> list[Port] | None:
        name = only(added.name, str) or ""
        if added.tensor:
            shape = next(iter(added.tensor.shapes)) if len(added.tensor.shapes) == 1 else None
            return [Port(name, added.tensor.element, shape, is_used=False)]
        model = only(added.models, Model) or only(added.models, Graph)
        inner = model and self._signature(model)
        if inner is None and added.index is None:
            return None
        ports = list(inner.inputs if inner else ())
        chosen = ports if added.index is None else ports[added.index : added.index + 1]
        return [self._inherited(port, name) for port in chosen] or [Port(name, None, None, is_used=False)]

    def _graph_output(self, added: GraphOutput) -> Port:
        name, source = only(added.name, str) or "", only(added.tensors, Output)
        model = only(source.owner, Model) if source and isinstance(source.owner, frozenset) else None
        inner, index = model and self._signature(model), source and only(source.key, int)
        port = _find(inner.outputs or (), index) if inner and index is not None else None
        return self._inherited(port, name) if port else Port(name, None, None)

    def _inherited(self, port: Port, name: str) -> Port:
        return replace(port, name=name or port.name * self._graphs_keep_names)

    def _fit(self, event: Event, signature: Signature, run: Run) -> Outcome:
        if event.kind == "create":
            return None
        if event.kind == "run":
            return self._unset(event, signature, run)
        is_input = event.kind in ("feed", "forward")
        keys = _keys(event)
        if not keys:
            return _unknown(event, "the name or index could not be followed")
        check = self._input if is_input else self._output
        return _mildest([check(event, signature, key, run) for key in sorted(keys, key=str)])

    def _input(self, event: Event, signature: Signature, key: str | int | None, run: Run) -> Outcome:
        is_barracuda = _is_on_barracuda(event)
        if isinstance(key, str) and not signature.has_names:
            return _unknown(event, "the names in a graph that the script builds are not followed")
        if key is None and is_barracuda and len(signature.inputs) > 1:
            return _unknown(event, "Barracuda chooses which of several inputs this is")
        if port := _find(signature.inputs, key):
            return self._tensors(event, signature, port, key)
        is_ignored = is_barracuda or not self._checks_names or event.is_lenient
        is_harmless = is_ignored and not self._unfed(event, signature, run, despite_strays=True)
        message = _lacks(signature.name, "input", signature.inputs, key)
        if is_harmless:
            return Misuse(Kind.INPUT, message, event.call.place, Severity.WARNING)
        # With one input there is no doubt which was meant, so its shape need not wait for the next run.
        is_misnamed = isinstance(key, str) and len(signature.inputs) == 1
        meant = self._tensors(event, signature, next(iter(signature.inputs)), key) if is_misnamed else None
        further = meant if meant and meant.kind is not Kind.UNKNOWN else None
        return Misuse(Kind.INPUT, message, event.call.place, further=further)

    def _tensors(self, event: Event, signature: Signature, port: Port, key: str | int | None) -> Outcome:
        tensors = all_of(event.tensors, Tensor)
        if not tensors:
            return _unknown(event, _SHAPE_NOT_FOLLOWED)
        label = f"the input '{port.name}'" if signature.has_names else f"input {key or 0}"
        is_barracuda = _is_on_barracuda(event)
        label += f" of {signature.name}"
        return _mildest([self._tensor(event, tensor, port, label, is_barracuda) for tensor in tensors])

    def _tensor(self, event: Event, tensor: Tensor, port: Port, label: str, is_barracuda: bool) -> Outcome:
        place, is_forward = event.call.place, event.kind == "forward"
        if tensor.element and port.element and tensor.element != port.element:
            message = f"{label} takes a tensor of {port.element}, not of {tensor.element}"
            return Misuse(Kind.TYPE, message, place, Severity.WARNING if is_forward else Severity.ERROR)
        if port.shape is None or not tensor.shapes or None in tensor.shapes:
            return _unknown(event, _SHAPE_NOT_FOLLOWED)
        shapes = sorted(
            (shape for shape in tensor.shapes if shape is not None), key=lambda shape: (0 in shape, str(shape))
        )
        fitting = [shape for shape in shapes if (_holds_as_many if is_barracuda else _fits)(shape, port.shape)]
        if fitting:
            is_partly_known = all(None in shape for shape in fitting)
            return _unknown(event, _SHAPE_NOT_FOLLOWED) if is_partly_known else None
        # Only Sentis 2 compares the shapes. Elsewhere a network of convolutions alone may run at another size.
        is_refused = self._checks_shapes and not is_barracuda and not is_forward
        message = f"{label} takes {bracketed(port.shape)}, not {bracketed(shapes[0])}"
        return Misuse(Kind.SHAPE, message, place, Severity.ERROR if is_refused else Severity.WARNING)

    def _output(self, event: Event, signature: Signature, key: str | int | None, run: Run) -> Outcome:
        worker = event.subject if isinstance(event.subject, Worker) else None
        if key is None and (event.kind == "read" or not signature.outputs):
            return None
        port = _find(signature.outputs or (), key)
        if isinstance(key, str):
            is_numbered = signature.outputs is None and re.fullmatch(r"output_\d+", key)
            is_open = not signature.has_names or (not port and (key in signature.possible_outputs or is_numbered))
        else:
            is_open = signature.outputs is None
        if is_open:
            return _unknown(event, "the outputs of the graph that the script builds could not be followed")
        if event.kind == "cast":
            return self._cast(event, signature, port, run)
        if port:
            return None
        if signature.outputs is None:
            return Misuse(Kind.OUTPUT, f"{signature.name} has no output '{key}'", event.call.place)
        gives_layers = worker and (worker.is_barracuda or not self._checks_names)
        if gives_layers and str(key).removesuffix(":0") in signature.inner_names:
            return _unknown(event, f"'{key}' is a layer inside the model, which the importer may rename or reuse")
        message = _lacks(signature.name, "output", signature.outputs, key)
        is_doubtful = event.is_lenient or (worker and worker.has_more_outputs)
        return Misuse(Kind.OUTPUT, message, event.call.place, Severity.WARNING if is_doubtful else Severity.ERROR)

    def _cast(self, event: Event, signature: Signature, port: Port | None, run: Run) -> Outcome:
        """A script that casts one output to both types is testing which it is, so that is no fault."""
        alike = (one for one in run.events or () if one.kind == "cast" and one.subject is event.subject)
        tried = {tensor.element for one in alike if one.key == event.key for tensor in each(one.tensors, Tensor)}
        if port is None or port.element is None or port.element in tried:
            return None
        message = (
            f"the output '{port.name}' of {signature.name} is a tensor of {port.element}, not of {min(map(str, tried))}"
        )
        return Misuse(Kind.TYPE, message, event.call.place)

    def _unset(self, event: Event, signature: Signature, run: Run) -> Outcome:
        unfed = self._unfed(event, signature, run, despite_strays=False)
        if not unfed:
            return None
        names = first_few([f"'{port.name}'" for port in unfed])
        message = f"nothing sets the {'input' if len(unfed) == 1 else 'inputs'} {names} of {signature.name}"
        return Misuse(Kind.UNSET, message, event.call.place)

    def _unfed(self, event: Event, signature: Signature, run: Run, *, despite_strays: bool) -> list[Port]:
        """The inputs that no call sets. A stray call, with a name that the model lacks, is reported in their place."""
        worker = event.subject
        if not isinstance(worker, Worker) or (worker.is_shared and not despite_strays):
            return []
        fed = []
        for feed in (one for one in run.events or () if one.kind == "feed"):
            if isinstance(feed.subject, Worker) and feed.subject is not worker:
                continue
            keys = _keys(feed)
            ports = [_find(signature.inputs, key) for key in keys]
            is_unclear = keys == [None] and worker.is_barracuda and len(signature.inputs) > 1
            if feed.subject is not worker or not keys or is_unclear or (None in ports and not despite_strays):
                return []
            fed += ports
        if worker.is_barracuda and signature.keeps_state:
            return []
        return [port for port in signature.inputs if port.is_used and not any(port is one for one in fed)]


def _keys(event: Event) -> Sequence[str | int | None]:
    """The names or indices that a call may give: `[None]` for the default port, and none if they are not known."""
    return all_of(event.key, str) or all_of(event.key, int) or ([] if event.key else [None])


def _is_on_barracuda(event: Event) -> bool:
    return isinstance(event.subject, Worker) and event.subject.is_barracuda


def _unknown(event: Event, reason: str) -> Misuse:
    return Misuse(Kind.UNKNOWN, reason, event.call.place, Severity.NOTE)


def _is_unknown(outcome: Outcome) -> bool:
    return outcome is not None and outcome.kind is Kind.UNKNOWN


def _call_id(event: Event) -> tuple[Place, str, Value]:
    """One line may feed several inputs, of which only some can be followed."""
    return event.call.place, event.kind, event.key


def _mildest(outcomes: Sequence[Outcome]) -> Outcome:
    """The game takes one of the alternatives, so a call is at fault only if it is with all of them."""
    misuses = [outcome for outcome in outcomes if outcome]
    if len(misuses) < len(outcomes):
        return None
    return min(misuses, key=lambda misuse: (-misuse.severity.order, misuse.message))


def _numbered(ports: Sequence[Port], side: str) -> tuple[Port, ...]:
    return tuple(replace(port, name=port.name or f"{side}_{index}") for index, port in enumerate(ports))


def _order(model: object) -> str:
    return str(model.asset.path) if isinstance(model, Model) else ""


def _find(ports: Sequence[Port], key: str | int | None) -> Port | None:
    if isinstance(key, str):
        return next((port for port in ports if key in (port.name, port.other_name)), None)
    return ports[key or 0] if 0 <= (key or 0) < len(ports) else None


def _lacks(model: str, side: str, ports: Sequence[Port], key: str | int | None) -> str:
    if not isinstance(key, str):
        return f"{model} has {counted(len(ports), side)}, so there is none at index {key or 0}"
    names = [port.name for port in ports]
    hint = did_you_mean(key, names) if len(names) > 1 else ""
    return f"{model} has no {side} '{key}', only {first_few([repr(name) for name in names], most=6)}.{hint}".rstrip(".")


def _fits(given: Sequence[int | None], wanted: Sequence[Size]) -> bool:
    return len(given) == len(wanted) and all(
        size is None or not isinstance(fixed, int) or size == fixed for size, fixed in zip(given, wanted, strict=True)
    )


def _holds_as_many(given: Sequence[int | None], wanted: Sequence[Size]) -> bool:
    """Barracuda reorders the axes and takes any batch, so only the number of values in one row is compared."""
    sizes = [size for size in given if size is not None]
    fixed = [size for size in wanted[1:] if isinstance(size, int) and size > 0]
    if None in given[1:]:  # Of an image, each known size must still be one of the model's.
        return len(given) != 4 or len(fixed) != 3 or len(wanted) != 4 or {*given[1:]} <= {None, *fixed}
    if len(sizes) < len(given):
        return _holds_as_many((1, *given[1:]), wanted)
    row, total = math.prod(fixed), math.prod(sizes)
    if len(fixed) < len(wanted) - 1 or len(wanted) < 2:
        return total > 0 and total % row == 0
    batches = {
        sizes[0] if sizes else 1,
        sizes[2] if len(sizes) == 8 else 1,
        wanted[0] if isinstance(wanted[0], int) else 1,
    }
    return any(total == row * batch for batch in batches)
