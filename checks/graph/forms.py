"""What nodes have in common if they do the same to their operands.

Deep networks repeat their layers, and exporters repeat their constants, so a graph has far fewer forms than nodes.
What follows from a form, or from a form and the types of its operands, is worked out only once.
"""

from __future__ import annotations

import math
from collections.abc import Hashable
from functools import cached_property
from typing import Any

import onnx

from ..model_file import subgraphs
from .protos import attribute_value
from .stored import Stored

_COMPARED_ELEMENTS = 256  # A larger Constant holds weights, which do not repeat and are costly to copy.


class Form:
    """An operator with its attributes. `given` and `made` say which of its inputs and outputs are present."""

    def __init__(self, proto: onnx.NodeProto, given: tuple[bool, ...], made: tuple[bool, ...]) -> None:
        self.op = str(proto.op_type)
        self.domain = "" if proto.domain == "ai.onnx" else proto.domain
        self.given, self.made = given, made
        self.attribute_protos = proto.attribute[:]
        self.subgraphs = subgraphs(proto)
        self.tensors = [Stored.of(found.t) for found in self.attribute_protos if found.HasField("t")]
        values = [found.t for found in self.attribute_protos if (found.name, found.type) == ("value", found.TENSOR)]
        self.stored = Stored.of(values[-1]) if values and self.op == "Constant" else None
        """The tensor that a Constant gives."""

    @cached_property
    def attributes(self) -> dict[str, Any]:
        """Numbers, text and lists as Python values; tensors and graphs as protobuf messages. Only for reading."""
        return {attribute.name: attribute_value(attribute) for attribute in self.attribute_protos}

    @cached_property
    def encoded_attributes(self) -> frozenset[bytes]:
        """Equal for equal attributes, in any order."""
        return frozenset(attribute.SerializeToString() for attribute in self.attribute_protos)


class Forms:
    """Gives the nodes of one graph their forms."""

    def __init__(self) -> None:
        self._known: dict[Hashable, Form] = {}

    def of(self, proto: onnx.NodeProto, inputs: list[str], outputs: list[str]) -> Form:
        """`inputs` and `outputs` are the names in `proto`."""
        op, attributes = proto.op_type, proto.attribute[:]
        given, made = tuple(map(bool, inputs)), tuple(map(bool, outputs))
        if op == "Constant" and attributes and math.prod(attributes[0].t.dims[:]) > _COMPARED_ELEMENTS:
            return Form(proto, given, made)
        key = op, proto.domain, given, made, *map(onnx.AttributeProto.SerializeToString, attributes)
        if (form := self._known.get(key)) is None:
            form = Form(proto, given, made)
            if not form.subgraphs:  # Those name the values that they read.
                self._known[key] = form
        return form
