"""Pad, Resize and Upsample."""

from collections.abc import Iterator

import numpy as np

from ....graph import Node, Unknown, Value
from ....rules import Effect, Hit, Runtime
from ...common.sampling_grid import nearest_rows, source_positions
from ..importer.folding import is_known, is_literal, sizing_inputs
from ..messages import ASSERTION
from .declare import used_node_rule


@used_node_rule("pad-images-only", "Pad", effect=Effect.WRONG_OUTPUT, says=["InferOutputRank.*Pad", ASSERTION])
def pad_images_only(node: Node, runtime: Runtime) -> Iterator[Hit]:
    """Pad works on the height and width of an image.

    The batch is never padded, and the channels only in newer releases. Older releases also ignore a value that is given
    as an input, and the oldest ignores the pads input too. None knows `axes` or `wrap`.

    Concatenate with a constant instead.
    """
    if not all(map(is_known, sizing_inputs(node))):
        return
    rank, mode = node.input().rank, node.attribute("mode", "constant")
    pads = node.ints("pads", 1) or []
    if node.optional_input(3) is not None or mode == "wrap":
        yield Hit("Pad has axes or wraps around", node)
    elif len(node.inputs) > 1 and not runtime.has("pad-reads-inputs"):
        if any(pads):
            yield Hit("Pad ignores pads that are given as an input", node)
    elif rank not in (4, 5) or (rank == 5 and mode != "constant"):
        yield Hit(f"Pad does not work on rank {rank}", node, effect=Effect.RUN_ERROR)
    elif len(pads) != 2 * rank:
        raise Unknown(f"the pads of '{node.name}' do not fit its input")
    elif pads[0] or pads[rank]:
        yield Hit("Pad ignores the batch axis", node)
    elif (pads[1] or pads[rank + 1]) and not runtime.has("pads-any-axis"):
        yield Hit("Pad ignores the channel axis", node)
    elif mode != "constant" and min(pads) < 0 and not runtime.has("pads-any-axis"):
        yield Hit(f"Pad cannot crop in the mode '{mode}'", node)
    elif mode == "constant" and any(pads) and _has_value(node) and not runtime.has("pads-any-axis"):
        yield Hit("Pad ignores its value and pads with zeros", node, node.input(2))


def _has_value(pad: Node) -> bool:
    return (value := pad.optional_input(2)) is not None and bool(value.array.any())


@used_node_rule(
    "resize-samples-differ", "Resize", "Upsample", effect=Effect.WRONG_OUTPUT, says=["InferOutputRank", ASSERTION]
)
def resize_samples_differ(node: Node, runtime: Runtime) -> Iterator[Hit]:
    """Resize or Upsample reads other pixels than ONNX says.

    Barracuda resizes the height and width of an image, ignores the attributes that say where to sample, and rounds
    scales to whole numbers. Its linear mode is always half-pixel, while opsets up to 10 mean asymmetric.
    On a volume, only `nearest` is right.

    Use a whole scale with `nearest`, or `bilinear` with `align_corners=False` and opset 11.
    """
    if not all(is_known(value) for value in sizing_inputs(node)[-1:]):
        return
    source, result = node.input(), node.output
    if source.rank != 4 and not (source.rank == 5 and len(node.inputs) < 4):
        yield Hit(f"{node.op} does not work on rank {source.rank}", node, effect=Effect.IMPORT_ERROR)
    elif (
        list(node.attribute("axes", range(source.rank))) != list(range(source.rank))
        or source.shape[:2] != result.shape[:2]
    ):
        yield Hit(f"{node.op} changes only the height and width", node)
    elif (
        node.attribute("mode", "nearest") == "cubic"
        or node.attribute("keep_aspect_ratio_policy", "stretch") != "stretch"
    ):
        yield Hit(f"{node.op} has neither cubic sampling nor a policy for the aspect ratio", node)
    elif source.rank == 5 and node.attribute("mode", "nearest") != "nearest" and source.shape != result.shape:
        yield Hit(f"a linear {node.op} of a volume mixes up the weights of its three axes", node)
    elif not all(_samples_alike(node, axis, runtime) for axis in range(2, source.rank)):
        yield Hit(f"{node.op} samples at other positions than ONNX does", node)


def _scales(node: Node) -> Value | None:
    return None if len(node.inputs) == 4 else node.operands[-1] if len(node.inputs) > 1 else None


def _samples_alike(node: Node, axis: int, runtime: Runtime) -> bool:
    """Compare how much each input pixel gives to each output pixel, along one axis."""
    stated = node.attribute("scales") or ((scales := _scales(node)) and scales.array.tolist())
    before, after = node.input().dim(axis), node.output.dim(axis)
    if not isinstance(before, int) or not isinstance(after, int):
        before, after = (12, int(12 * stated[axis])) if stated else (node.input().size(axis), node.output.size(axis))
    is_linear = node.attribute("mode", "nearest") != "nearest"
    scale = stated[axis] if stated else after / before
    wanted = source_positions(node, before, after, scale)
    outputs = np.arange(after)
    if stated and scale != round(scale):
        shrinks = all(factor < 1 for factor in stated[2:]) and (is_linear or not is_literal(_scales(node)))
        return (
            shrinks
            and is_linear
            and scale == 0.5
            and runtime.has("shrinks-by-pooling")
            and _is_half_pixel(wanted, scale)
        )
    if is_linear:
        is_filtered = node.attribute("antialias") and scale < 1
        got = (outputs + 0.5) / scale - 0.5
        return not is_filtered and np.allclose(got.clip(0, before - 1), wanted.clip(0, before - 1), atol=1e-4)
    return np.array_equal(
        np.floor(outputs.astype(np.float32) / np.float32(scale)), nearest_rows(node, wanted, scale).clip(0, before - 1)
    )


def _is_half_pixel(positions: np.ndarray, scale: float) -> bool:
    return np.allclose(positions, (np.arange(len(positions)) + 0.5) / scale - 0.5, atol=1e-4)
