"""What a user must know about a repaired model."""

from collections.abc import Iterator, Mapping

from ..graph import Dim
from ..text import bracketed
from . import Effect, Hit, Severity
from .registry import described_rule


@described_rule("unity-layout-changed", effect=Effect.NONE, severity=Severity.NOTE)
def unity_layout_changed(before: Mapping[str, list[Dim]], after: Mapping[str, list[Dim]]) -> Iterator[Hit]:
    """After the repair, Barracuda lays out an input or output differently.

    Barracuda keeps a tensor in ONNX order if it takes the model for channels-last. A repair that stops a harmful
    guess can also end that, so the tensor gets the usual layout, with axis 1 moved to the end.

    Change the code that fills or reads the tensor to the shape that `convert` names.
    """
    for name, shape in after.items():
        if name in before and list(map(str, shape[1:])) != list(map(str, before[name][1:])):
            yield Hit(
                f"in Barracuda, '{name}' is now {bracketed(shape)}, not {bracketed(before[name])}: adapt your code"
            )
