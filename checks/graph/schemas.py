"""Checking the form of a node against ONNX's definition of its operator."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from onnx.defs import OpSchema

    from .forms import Form

_LATEST = 1_000
# onnxruntime has definitions of its own for these, from before ONNX had them.
_TOLERATED_EARLY = ("LayerNormalization", "MeanVarianceNormalization", "ThresholdedRelu")
_PADDINGS = ("NOTSET", "SAME_LOWER", "SAME_UPPER", "VALID", "")
_REDUCTIONS = ("add", "max", "min", "mul", "none")
_DIRECTIONS = ("bidirectional", "forward", "reverse")
# ONNX lists these only in prose. The words of all opsets are here together.
_WORDS = {
    **{(op, "auto_pad"): _PADDINGS for op in ("AveragePool", "Conv", "ConvTranspose", "LpPool", "MaxPool")},
    **{(op, "direction"): _DIRECTIONS for op in ("GRU", "LSTM", "RNN")},
    **{(op, "reduction"): _REDUCTIONS for op in ("ScatterElements", "ScatterND")},
    ("DepthToSpace", "mode"): ("CRD", "DCR"),
    ("Gelu", "approximate"): ("none", "tanh"),
    ("GridSample", "mode"): ("bicubic", "bilinear", "cubic", "linear", "nearest"),
    ("GridSample", "padding_mode"): ("border", "reflection", "zeros"),
    ("Pad", "mode"): ("constant", "edge", "reflect", "wrap"),
    ("Resize", "coordinate_transformation_mode"): (
        *("align_corners", "asymmetric", "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel"),
        *("tf_crop_and_resize", "tf_half_pixel_for_nn"),
    ),
    ("Resize", "mode"): ("cubic", "linear", "nearest"),
    ("Resize", "nearest_mode"): ("ceil", "floor", "round_prefer_ceil", "round_prefer_floor"),
    ("RoiAlign", "mode"): ("avg", "max"),
    ("Upsample", "mode"): ("bilinear", "linear", "nearest"),
}


def invalid_form(form: Form, opset: int) -> str | None:
    """What is wrong with the operands or attributes of a node, as the end of a sentence about it."""
    schema = None if form.domain else _schema(form.op, opset)
    if schema is None:
        return None
    given = len(form.given)
    if given > schema.max_input and any(form.given[schema.max_input :]):
        return f"has {given} operands, but takes at most {schema.max_input}"
    for index, name in _required_inputs(schema):
        if not any(form.given[index : index + 1]):
            return f"lacks its operand {name}"
    expected = _attribute_types(schema)
    for attribute in form.attribute_protos:
        if attribute.name in expected and attribute.type != expected[attribute.name][0] and attribute.type:
            return f"has an attribute '{attribute.name}' of the wrong type"
    present = {attribute.name for attribute in form.attribute_protos}
    missing = [name for name, (_, is_required) in expected.items() if is_required and name not in present]
    return f"lacks the attribute '{missing[0]}'" if missing else None


def irregular_form(form: Form, opset: int, dtypes: Sequence[str | None]) -> str | None:
    """The same for what onnxruntime refuses, and an importer that does not look may still get right.

    `dtypes` are those of the inputs that are present.
    """
    if form.domain:
        return None
    if (schema := _schema(form.op, opset)) is None:
        is_later = opset and _schema(form.op, _LATEST) and form.op not in _TOLERATED_EARLY
        return f"is not in opset {opset}" if is_later else None
    if len(form.made) > schema.max_output:
        return f"has {len(form.made)} results, but gives at most {schema.max_output}"
    expected, names = _attribute_types(schema), [attribute.name for attribute in form.attribute_protos]
    if unknown := [name for name in names if name not in expected]:
        return f"has no attribute '{unknown[0]}' in opset {opset}"
    for name in names:
        if names.count(name) > 1:
            return f"has the attribute '{name}' twice"
        if (form.op, name) in _WORDS and form.attributes[name] not in _WORDS[form.op, name]:
            return f"has an attribute '{name}' that ONNX does not define: {form.attributes[name]!r}"
    present = iter(dtypes)
    return _type_clash(schema, tuple(next(present) if is_given else None for is_given in form.given))


def takes_type(schema: OpSchema, formal: OpSchema.FormalParameter, dtype: str) -> bool:
    from onnx import TensorProto

    from .protos import DTYPE_CODES

    # `formal.types` says the same, but raises in onnx 1.20.
    allowed = {constraint.type_param_str: constraint.allowed_type_strs for constraint in schema.type_constraints}
    name = f"tensor({TensorProto.DataType.Name(DTYPE_CODES[dtype]).lower()})"
    return name in allowed.get(formal.type_str, [formal.type_str])


@cache
def _type_clash(schema: OpSchema, dtypes: tuple[str | None, ...]) -> str | None:
    bound: dict[str, str] = {}
    for index, dtype in enumerate(dtypes):
        if dtype is None or not schema.inputs:
            continue
        formal = schema.inputs[min(index, len(schema.inputs) - 1)]
        if not takes_type(schema, formal, dtype):
            return f"does not take {dtype} as its operand {formal.name}"
        if formal.is_homogeneous and bound.setdefault(formal.type_str, dtype) != dtype:
            return f"mixes {bound[formal.type_str]} and {dtype}"
    return None


@cache
def _schema(op: str, opset: int) -> OpSchema | None:
    from onnx import defs

    try:
        return defs.get_schema(op, opset)
    except (defs.SchemaError, TypeError):
        return None


@cache
def _required_inputs(schema: OpSchema) -> list[tuple[int, str]]:
    formals = enumerate(schema.inputs)
    return [
        (index, formal.name)
        for index, formal in formals
        if formal.option != type(formal.option).Optional and index < schema.min_input
    ]


@cache
def _attribute_types(schema: OpSchema) -> dict[str, tuple[int, bool]]:
    """The type of each attribute, and whether it is required."""
    formals: dict[str, Any] = schema.attributes  # ONNX's stubs do not say that a type is a number.
    return {name: (int(formal.type), formal.required) for name, formal in formals.items()}
