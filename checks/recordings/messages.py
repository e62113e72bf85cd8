"""The part of ML-Agents' gRPC protocol that a replay needs. Parsing skips the fields that are not listed."""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_Field = descriptor_pb2.FieldDescriptorProto
_FIELDS = {
    "Header": [(1, "int32", "version"), (2, "bytes", "name"), (3, "int32", "steps")],
    "Behavior": [],
    "Floats": [(1, "repeated float", "values")],
    "Observation": [
        (1, "repeated int32", "shape"),
        (2, "int32", "compression"),
        (3, "bytes", "png"),
        (4, "Floats", "floats"),
        (5, "repeated int32", "channel_mapping"),
    ],
    "Agent": [(8, "bool", "done"), (11, "repeated bool", "forbidden"), (13, "repeated Observation", "observations")],
    "Step": [(1, "Agent", "agent")],
}


def _classes() -> dict[str, Any]:
    file = descriptor_pb2.FileDescriptorProto(name="demo.proto", package="demo", syntax="proto3")
    for name, fields in _FIELDS.items():
        message = file.message_type.add(name=name)
        for number, declared, field_name in fields:
            kind = declared.removeprefix("repeated ")
            label = _Field.LABEL_OPTIONAL if kind == declared else _Field.LABEL_REPEATED
            field = message.field.add(name=field_name, number=number, label=label)
            if kind in _FIELDS:
                field.type, field.type_name = _Field.TYPE_MESSAGE, f".demo.{kind}"
            else:
                field.type = getattr(_Field, f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return {name: message_factory.GetMessageClass(pool.FindMessageTypeByName(f"demo.{name}")) for name in _FIELDS}


_CLASSES = _classes()
Header, Behavior, Step = _CLASSES["Header"], _CLASSES["Behavior"], _CLASSES["Step"]
