"""The pass that fuses a MatMul by constant weights, and the Add after it, into a Dense layer.

before:  p = MatMul(x, weights); y = Add(p, bias)
after:   y = Dense(x, weights, bias)
"""

from ....rules import Effect
from ...common.messages import NOT_IN_DICTIONARY
from .layers import Layer, Model, Tensor
from .sizes import is_static, product

_RULE = "dense-fused-wrongly"


def fuse_dense(model: Model) -> None:
    readers, outputs = model.readers(), set(model.outputs)
    moved: dict[Tensor, Tensor] = {}
    for layer in model.layers:
        if layer.op != "MatMul" or len(layer.inputs) != 2 or layer.node.attribute("transA"):
            continue
        weights, after = layer.inputs[1], readers[layer.output]
        if not weights.is_constant or not weights.shape or (step := _bias_layer(layer, after, outputs, model)) is None:
            continue
        if len(weights.shape) > 2 and step.op == "Add":
            _judge_batched(layer, step, outputs, model)
        elif (bias := _bias(layer, step, model)) is not None:
            _judge(layer, step, bias, len(after) > 1 or layer.output in outputs, model)
            if layer.node.attribute("transB"):
                weights = Tensor(weights.value, weights.shape[::-1], True)
            layer.op, layer.inputs = "Dense", [layer.inputs[0], weights, bias]
            moved[step.output] = layer.output
    model.drop_merged(moved)


def _bias_layer(matmul: Layer, after: list[Layer], outputs: set[Tensor], model: Model) -> Layer | None:
    """The Add or ScalarMad after `matmul` that the optimiser tries to use as its bias."""
    steps = [layer for op in ("ScalarMad", "Add") for layer in after if layer.op == op]
    if not steps:
        return None
    is_plain = len(matmul.inputs[1].shape or ()) == 2 and steps[0].output not in outputs
    if is_plain and len(after) == 1 and matmul.output not in outputs:  # Every release fuses this.
        return steps[0]
    if model.runtime.has("dense-ignores-other-readers"):
        return steps[0] if is_plain else None
    is_protected = matmul.output in outputs and not model.runtime.has("merged-step-is-output")
    return steps[0] if len(after) == 1 and not is_protected else None


def _addend(matmul: Layer, add: Layer) -> Tensor:
    return add.inputs[-1] if add.inputs[0] is matmul.output else add.inputs[0]


def _bias(matmul: Layer, step: Layer, model: Model) -> Tensor | None:
    """The bias of the Dense layer, or None if the two layers are not fused."""
    if step.op == "ScalarMad":
        weights = matmul.inputs[1]
        columns = (weights.shape or ())[0 if matmul.node.attribute("transB") else -1]
        is_skipped = step.bias == 0 and model.runtime.has("dense-skips-zero-bias")
        is_shift = step.scale == 1 and weights.value.is_known_float and not is_skipped
        return Tensor(step.output.value, (columns,), True) if is_shift else None
    bias = _addend(matmul, step)
    if bias.shape is None or not is_static(bias.shape):
        return None
    if bias.is_constant and len(bias.shape) == 1:
        return bias
    is_row = product(bias.shape[:-1]) == 1 and len(bias.shape) <= len(matmul.inputs[0].shape or (None, None))
    return bias if is_row and model.runtime.has("dense-takes-any-row") else None


def _judge(matmul: Layer, step: Layer, bias: Tensor, is_shared: bool, model: Model) -> None:
    shape = matmul.inputs[1].shape or ()
    columns = shape[0 if matmul.node.attribute("transB") else -1]
    is_broadcast = (bias.shape or ())[-1:] != (columns,)
    is_refused = is_broadcast and model.runtime.has("shapes-checked-after-optimising")

    def report(rule: str, message: str, effect: Effect | None = None, says: str | None = None) -> None:
        model.report(rule, message, step, matmul.output, effect, says)

    if len(shape) == 1:
        message = "a MatMul with a vector of weights is fused with the next Add"
        if model.runtime.backend == "gpu-compute":
            report(_RULE, message)
        else:
            report(_RULE, message, Effect.RUN_ERROR, "is out of bounds shape of rank")
    elif len(shape) > 2:
        report(_RULE, "a MatMul with a batch of weights is run as if it had one matrix")
    elif is_refused or (is_broadcast and columns == 1):
        effect = Effect.IMPORT_ERROR if is_refused else None
        report(_RULE, "a MatMul is fused with an Add that needs broadcasting", effect)
    elif is_shared and not _is_zero(step, bias):
        if matmul.output in model.outputs:
            report("merged-step-is-output", f"the output '{matmul.output.value.name}' also gets the bias that follows")
        else:
            report(_RULE, "a MatMul is fused with an Add, so its other readers get the bias too")


def _is_zero(step: Layer, bias: Tensor) -> bool:
    if step.op == "ScalarMad":
        return step.bias == 0
    return (array := bias.value.constant) is not None and not array.any()


def _judge_batched(matmul: Layer, add: Layer, outputs: set[Tensor], model: Model) -> None:
    x, weights, bias = (tensor.shape or () for tensor in (*matmul.inputs, _addend(matmul, add)))
    if not (len(x) == len(weights) == len(bias) and x[:-2] == weights[:-2] == bias[:-2]):
        return
    if matmul.output in outputs:
        message = "a batched MatMul is fused with the next Add, although its result is an output"
        model.report(_RULE, message, add, matmul.output, Effect.IMPORT_ERROR, NOT_IN_DICTIONARY)
    elif bias[-1:] != weights[-1:] and model.runtime.has("shapes-checked-after-optimising"):
        message = "a batched MatMul is fused with an Add that needs broadcasting"
        model.report(_RULE, message, add, matmul.output, Effect.IMPORT_ERROR)
    add.op, add.inputs = "DenseBatched", [*matmul.inputs, _addend(matmul, add)]
