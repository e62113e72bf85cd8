"""The format version, and the constants that the loader reads before it runs a model."""

from collections.abc import Iterator

from ....graph import Graph
from ....rules import Effect, Hit, Runtime, Severity, graph_rule
from ....rules.names import imported_name
from ..loader import CONTINUOUS, DISCRETE, LEGACY_ACTION, SHAPE_CONSTANTS, AgentModel
from .declare import agent_rule

LEGACY_CONSTANTS = (SHAPE_CONSTANTS[LEGACY_ACTION], "is_continuous_control")
_MISSING_SAYS = {
    SHAPE_CONSTANTS[CONTINUOUS]: "does not contain Continuous Action Output Shape Node",
    SHAPE_CONSTANTS[DISCRETE]: "does not contain Discrete Action Output Shape Node",
    SHAPE_CONSTANTS[LEGACY_ACTION]: "The model does not contain any Action Output Shape Node",
}
_FORMAT_SAYS = (
    "Model was trained with a older version of the trainer",
    "Model was trained with a newer version of the trainer",
    "recurrent neural networks are not supported in newer versions",
    "Unknown tensorProxy expected as input : obs_0",
)


@graph_rule("not-an-agent-model", effect=Effect.RUN_ERROR, says=["Required constant", "NullReferenceException"])
def not_an_agent_model(graph: Graph, runtime: Runtime) -> Iterator[Hit]:
    """The model has none of the names that ML-Agents looks for.

    ML-Agents finds observations, actions and a few constants by name, as its own trainer writes them. A policy from
    another framework may run on the runtime, but cannot be assigned to an agent.

    Wrap it with `mlcheck convert --ml-agents`. If your own code runs it, name the runtime as the target instead.
    """
    if not runtime.names_agents:
        return
    model = AgentModel(graph)
    version = model.outputs.get("version_number")
    if not model.is_meant_for_agents:
        yield Hit("the model has none of the outputs that ML-Agents reads, such as version_number")
    elif version and imported_name(version.name, graph.model.producer_name, runtime) != "version_number":
        yield Hit("the importer keeps TensorFlow's ':0' after each name, so ML-Agents finds none of them")


def required_constants(model: AgentModel) -> list[str]:
    legacy = LEGACY_CONSTANTS if LEGACY_ACTION in model.outputs else ()
    return ["version_number", "memory_size", *(model.shape_constants or legacy)]


@agent_rule("agent-constant-missing", effect=Effect.RUN_ERROR, says=["Required constant", *_MISSING_SAYS.values()])
def constant_missing(model: AgentModel, runtime: Runtime) -> Iterator[Hit]:
    """A constant that ML-Agents reads is not among the model's outputs.

    The loader takes the format version, the memory size and the action sizes from outputs with fixed names. An
    initializer of that name is not enough. Graph optimisers tend to drop these outputs, since they need no input.

    Add the constants as float32 outputs, or export the model again with ML-Agents' trainer.
    """
    for name in required_constants(model):
        if name in model.outputs:
            if not model.outputs[name].needs_no_data and runtime.has("agent-reads-stored-constants"):
                yield Hit(f"the output '{name}' is computed at run time, so the loader does not find it")
        elif name == "memory_size" and runtime.has("agent-memory-size-optional") and not model.recurrent_width:
            message = "the output 'memory_size' is missing: the Inspector warns, and the game takes it as 0"
            yield Hit(message, effect=Effect.NONE, severity=Severity.NOTE)
        else:
            yield Hit(f"the output '{name}' is missing", says=_MISSING_SAYS.get(name))


def mistyped_constants(model: AgentModel) -> list[str]:
    """The loader casts the constants of the oldest format to int tensors, and all others to float tensors."""
    present = [name for name in required_constants(model) if name in model.outputs]
    return [name for name in present if model.outputs[name].is_float == (name in LEGACY_CONSTANTS)]


@agent_rule("agent-constant-type", effect=Effect.RUN_ERROR, says=["InvalidCastException"])
def constant_type(model: AgentModel, runtime: Runtime) -> Iterator[Hit]:
    """A constant that ML-Agents reads has the wrong type.

    Barracuda had only floats, so any type worked. On Sentis the loader casts each constant to a float tensor, except
    the two that describe the single `action` output of the oldest models. Models from the TensorFlow trainers and
    from hand-written wrappers store integers throughout.

    Store the constants as float32.
    """
    if mistyped := mistyped_constants(model):
        yield Hit(f"the loader expects another element type for {', '.join(mistyped)}")


@agent_rule("agent-format-unsupported", effect=Effect.RUN_ERROR, says=_FORMAT_SAYS)
def format_unsupported(model: AgentModel, runtime: Runtime) -> Iterator[Hit]:
    """The package does not load this format version.

    Trainers up to 0.25 write format 2, and later ones format 3. Package 1.x loads only format 2. Later packages load
    format 3, and format 2 if it has no memory. Training gives no warning when the trainer and the package disagree.

    Use the package that belongs to the trainer, or convert the trainer's checkpoint.pt with `mlcheck convert`.
    """
    older, newer, recurrent, unknown_input = _FORMAT_SAYS
    version = model.format_version
    if version is None:
        return
    if version not in (2, 3):
        yield Hit(f"the model has format {version}, and only 2 and 3 exist", says=older if version < 2 else newer)
    elif version == 3 and not runtime.has("agent-format-3"):
        yield Hit("the model has format 3, which ML-Agents loads only from 2.0", says=unknown_input)
    elif version == 2 and model.memory_size > 0 and runtime.has("agent-format-3"):
        yield Hit("the model has format 2 and memory, which only ML-Agents 1.x loads", says=recurrent)
