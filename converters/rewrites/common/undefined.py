"""Outputs that a file lists but does not compute."""

import onnx

from ....checks.graph import Graph
from ...splice import remove_where
from .. import Declined, Job, model_rewrite


@model_rewrite("undefined-output", fallback=True)
def drop_undefined_outputs(graph: Graph, job: Job) -> onnx.ModelProto:
    """Remove the outputs that nothing computes."""
    if not graph.outputs:
        raise Declined("the model computes none of its outputs")
    remove_where(graph.model.graph.output, lambda put: put.name in graph.undefined_outputs)
    return graph.model
