"""Checking that the rows of a batch do not affect each other."""

import copy
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnx

from ....checks.aliases import Feed
from ....checks.graph import Graph
from ....checks.model_file import ModelFile
from ...randomness import remove_randomness

_AGENTS = 5


def acts_per_row(model: onnx.ModelProto, folder: Path, batch_axes: Mapping[str, int]) -> bool:
    """Whether each agent of a batch gets what it would get alone. The usual verification covers that single agent."""
    from ....checks.parity.inputs.maker import InputMaker
    from ....checks.parity.running.session import RunError, Session
    from ....checks.parity.running.skeleton import Skeleton
    from ....checks.parity.tolerance import DEFAULT_TOLERANCE

    model = ModelFile(copy.deepcopy(model), folder).embed_weights()
    remove_randomness(Graph(model), "mean")
    skeleton = Skeleton(model)
    feed = InputMaker(skeleton, seed=0).make(_AGENTS)
    agents = max((feed[name].shape[axis] for name, axis in batch_axes.items() if name in feed), default=1)

    def one_agent(row: int) -> Feed:
        return feed | {name: feed[name].take([row], axis) for name, axis in batch_axes.items() if name in feed}

    try:
        session = Session(skeleton, "cpu")
        together = session.run(feed)
        alone = [session.run(one_agent(row)) for row in range(agents)]
    except RunError:
        return False
    for name in batch_axes.keys() & together:
        rows = np.concatenate([np.atleast_1d(results[name]) for results in alone], batch_axes[name])
        if rows.shape != together[name].shape or DEFAULT_TOLERANCE.differs(rows, together[name]).any():
            return False
    return True
