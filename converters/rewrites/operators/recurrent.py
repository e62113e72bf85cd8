"""GRU, RNN and LSTM, unrolled into Gemm, Slice and activations. All steps share one copy of the weights."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from ....checks import limits
from ....checks.graph import Node, Value
from ...portable import (
    dense,
    entry,
    is_filled_with,
    literal,
    one_minus,
    part,
    reshape_to,
    with_axis,
    with_rank,
    zeros_like,
)
from .. import Declined, Replacement, Site, rewrite
from . import UNSUPPORTED
from .activations import activate

Activation = Callable[[Value], Value]
State = list[Value]
"""The hidden state and, for an LSTM, the cell state: [batch, hidden] each."""
Step = Callable[[Value, State], State]
"""From the input's share of the gates and the state, to the next state."""

_DEFAULT_ACTIVATIONS = {"RNN": ["Tanh"], "GRU": ["Sigmoid", "Tanh"], "LSTM": ["Sigmoid", "Tanh", "Tanh"]}
_PLAIN = ("Relu", "Sigmoid", "Softplus", "Softsign", "Tanh")
_WITH_ALPHA = ("Elu", "LeakyRelu", "ThresholdedRelu")
_WITH_ALPHA_AND_BETA = ("Affine", "HardSigmoid", "ScaledTanh")


@rewrite(UNSUPPORTED, "backend-lacks-operator", "lstm-form-unsupported", ops=["GRU", "LSTM", "RNN"])
def unroll_recurrent_layer(node: Node, site: Site) -> Replacement:
    """Unroll a recurrent layer into Gemm, Slice and activations."""
    x, batch_first = node.input(), node.attribute("layout", 0) == 1
    time_axis, batch_axis = (1, 0) if batch_first else (0, 1)
    steps = x.size(time_axis)
    if not 0 < steps <= limits.UNROLLED_STEPS:
        raise Declined(f"its sequence has {steps:,} steps, and only 1 to {limits.UNROLLED_STEPS:,} are unrolled")
    inputs = [entry(site, x, time_axis, step) for step in range(steps)]
    masks = _length_masks(node, site, steps)
    backwards = {"reverse": [True], "bidirectional": [False, True]}.get(node.attribute("direction"), [False])
    activations = _activations(node, site, len(backwards))
    runs = [
        _Direction(node, site, index, activations[index]).run(inputs, masks, is_backward)
        for index, is_backward in enumerate(backwards)
    ]

    def stacked(states: Sequence[Value], *leading: int) -> Value:
        batch, hidden = x.shape[batch_axis], states[0].shape[1]
        dims = [batch, *leading, hidden] if batch_first else [*leading, batch, hidden]
        return reshape_to(site, site.concat(states, time_axis), dims)

    sequence = stacked([outputs[step] for step in range(steps) for outputs, _ in runs], steps, len(runs))
    finals = zip(*(final for _, final in runs), strict=True)
    return [sequence, *(stacked(states, len(runs)) for states in finals)]


@dataclass
class _Direction:
    node: Node
    site: Site
    index: int
    activations: Sequence[Activation]

    def run(self, inputs: list[Value], masks: list[Value], is_backward: bool) -> tuple[dict[int, Value], State]:
        """The output of each step, and the last state."""
        site, weights, recurrence = self.site, self._own(1), self._own(2)
        gates = weights.size(0)
        biases = self._own(3) if self.node.optional_input(3) else site.constant([0] * 2 * gates, weights.dtype)
        input_bias, state_bias = part(site, biases, 0, 0, gates), part(site, biases, 0, gates, 2 * gates)
        cell = {"RNN": self._rnn, "GRU": self._gru, "LSTM": self._lstm}[self.node.op]
        advance = cell(recurrence, state_bias)
        state: State = []
        outputs = {}
        for step in sorted(range(len(inputs)), reverse=is_backward):
            from_input = dense(site, inputs[step], weights, input_bias)
            state = state or self._initial_state(self._gate(from_input, 0))
            advanced = advance(from_input, state)
            if masks:
                outputs[step] = site.op("Where", masks[step], advanced[0], 0)
                state = [site.op("Where", masks[step], new, old) for new, old in zip(advanced, state, strict=True)]
            else:
                outputs[step], state = advanced[0], advanced
        # onnxruntime gives zeros for an empty sequence, whatever the initial state.
        return outputs, [site.op("Where", masks[0], final, 0) for final in state] if masks else state

    def _rnn(self, recurrence: Value, bias: Value) -> Step:
        def step(from_input: Value, state: State) -> State:
            total = self.site.op("Add", from_input, dense(self.site, state[0], recurrence, bias))
            return [self._activated(0, total)]

        return step

    def _gru(self, recurrence: Value, bias: Value) -> Step:
        site, hidden = self.site, self._hidden
        for_gates = [part(site, tensor, 0, 0, 2 * hidden) for tensor in (recurrence, bias)]
        for_candidate = [part(site, tensor, 0, 2 * hidden, 3 * hidden) for tensor in (recurrence, bias)]

        def step(from_input: Value, state: State) -> State:
            (previous,) = state
            total = site.op("Add", part(site, from_input, 1, 0, 2 * hidden), dense(site, previous, *for_gates))
            gates = self._activated(0, total)
            update, reset = self._gate(gates, 0), self._gate(gates, 1)
            if self.node.attribute("linear_before_reset"):
                recalled = site.op("Mul", reset, dense(site, previous, *for_candidate))
            else:
                recalled = dense(site, site.op("Mul", reset, previous), *for_candidate)
            candidate = self._activated(1, site.op("Add", self._gate(from_input, 2), recalled))
            return [site.op("Add", candidate, site.op("Mul", update, site.op("Sub", previous, candidate)))]

        return step

    def _lstm(self, recurrence: Value, bias: Value) -> Step:
        site = self.site
        peepholes = with_rank(site, self._own(7), 2) if self.node.optional_input(7) else None
        looks = [peepholes and self._gate(peepholes, index) for index in range(3)]

        def step(from_input: Value, state: State) -> State:
            total = site.op("Add", from_input, dense(site, state[0], recurrence, bias))

            def gate(index: int, cell: Value) -> Value:
                share, look = self._gate(total, index), looks[index]
                return self._activated(0, site.op("Add", share, site.op("Mul", cell, look)) if look else share)

            admit = gate(0, state[1])
            keep = one_minus(site, admit) if self.node.attribute("input_forget") else gate(2, state[1])
            candidate = self._activated(1, self._gate(total, 3))
            cell = site.op("Add", site.op("Mul", state[1], keep), site.op("Mul", candidate, admit))
            return [site.op("Mul", self.activations[2](cell), gate(1, cell)), cell]

        return step

    def _initial_state(self, like: Value) -> State:
        site, state = self.site, []
        zeros = zeros_like(site, like)
        for index in (5, 6) if self.node.op == "LSTM" else (5,):
            given = self.node.optional_input(index)
            if given is None or is_filled_with(given, 0):
                state.append(zeros)
            else:
                own = entry(site, given, self.node.attribute("layout", 0), self.index)
                state.append(site.op("Add", zeros, own) if own.is_constant else own)
        return state

    @property
    def _hidden(self) -> int:
        return self.node.input(2).size(2)

    def _own(self, input_index: int) -> Value:
        """This direction's share of a weight input."""
        return entry(self.site, self.node.input(input_index), 0, self.index)

    def _gate(self, gates: Value, index: int) -> Value:
        return part(self.site, gates, 1, index * self._hidden, (index + 1) * self._hidden)

    def _activated(self, index: int, x: Value) -> Value:
        limit = self.node.attribute("clip")
        return self.activations[index](x if limit is None else self.site.clip(x, -limit, limit))


def _length_masks(node: Node, site: Site, steps: int) -> list[Value]:
    """For each step, which rows of the batch are still within their sequence. Empty if all always are."""
    lengths = node.optional_input(4)
    if lengths is None or is_filled_with(lengths, steps):
        return []
    if isinstance(lengths.dim(0), int):
        node.input().size(0 if node.attribute("layout") else 1)  # Their number fixes the batch, so it must be pinned.
    column = with_axis(site, literal(site, site.cast(lengths, "float32")), 1)
    return [literal(site, site.op("Greater", column, step)) for step in range(steps)]


def _activations(node: Node, site: Site, directions: int) -> list[list[Activation]]:
    """The functions of each direction. Each takes the next alpha and beta, if it has any."""
    defaults = _DEFAULT_ACTIVATIONS[node.op]
    spellings = {name.lower(): name for name in (*_PLAIN, *_WITH_ALPHA, *_WITH_ALPHA_AND_BETA)}
    alphas, betas = iter(node.attribute("activation_alpha", [])), iter(node.attribute("activation_beta", []))
    functions: list[Activation] = []
    for written in node.attribute("activations") or defaults * directions:
        if (name := spellings.get(written.lower())) is None:
            raise Declined(f"ONNX has no activation '{written}'")
        alpha = None if name in _PLAIN else next(alphas, None)
        beta = next(betas, None) if name in _WITH_ALPHA_AND_BETA else None
        functions.append(partial(activate, site, name, alpha=alpha, beta=beta))
    if len(functions) < len(defaults) * directions:
        raise Declined("it names too few activations")
    return [functions[index * len(defaults) :][: len(defaults)] for index in range(directions)]
