"""Opening a batch size that the export fixed at one agent."""

import onnx

from ....checks.graph import Graph
from ....checks.runtimes.ml_agents.loader import AgentModel
from ....checks.runtimes.ml_agents.rules.tensors import inputs_of_one_agent
from .. import Declined, RepairContext, model_rewrite
from ..common.open_sizes import following_traced_sizes, with_open_batch
from ..common.rows import acts_per_row


@model_rewrite("agent-batch-fixed")
def open_batch(graph: Graph, context: RepairContext) -> onnx.ModelProto:
    """Make the batch size dynamic, having checked that each agent's result is independent of the others'."""
    fixed = inputs_of_one_agent(AgentModel(graph))
    if any(value.size(0) != 1 for value in fixed):
        raise Declined("only a batch that is fixed at 1 can be opened")
    per_agent = {value.name for value in (*fixed, *graph.outputs) if not value.needs_no_data}
    refusal = Declined("the graph itself assumes a single agent: export it again with a dynamic first axis")
    opened = with_open_batch(graph, per_agent, 1, next(iter(graph.symbols), "batch"))
    stuck = list(opened.fixed_by_tracing)
    model = following_traced_sizes(opened, stuck, refusal)[0] if stuck else opened.model
    if not context.is_rehearsal and not acts_per_row(model, graph.folder, dict.fromkeys(per_agent, 0)):
        raise refusal
    return model
