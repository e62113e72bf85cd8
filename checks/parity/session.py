"""One model, loaded in onnxruntime with its optimiser off."""

import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from onnx import numpy_helper

from ..errors import InputError
from .noise import Stream, noise_feed
from .providers import FATAL_ONLY, open_session, ort
from .skeleton import Feed, Skeleton


class RunError(InputError):
    """onnxruntime refused a model or its inputs."""

    def __init__(self, message: object) -> None:
        # Drop the status code, and the place in onnxruntime's own source.
        text = re.sub(
            r"\[ONNXRuntimeError\] : \d+ : \w+ : |\S+\.(?:cc|h):\d+ [^()]*\(.*?\)(?: const)? ", "", str(message)
        )
        super().__init__(" ".join(text.split())[:400].rstrip("."))


class Session:
    def __init__(
        self,
        skeleton: Skeleton,
        provider: str,
        streams: Iterable[Stream] = (),
        *,
        tf32: bool = False,
        as_deployed: bool = False,
        profile: Path | None = None,
    ) -> None:
        """`as_deployed` leaves the optimiser on, for timing. `profile` is where to log the provider of each node."""
        self._inputs = list(skeleton.inputs)
        self._outputs = [value.name for value in skeleton.graph.output]
        self._streams = list(streams)
        options = ort.SessionOptions()
        options.log_severity_level = FATAL_ONLY
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        if not as_deployed:
            options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
            options.add_session_config_entry("session.disable_prepacking", "1")
            options.enable_cpu_mem_arena = False
        if profile:
            options.enable_profiling = True
            options.profile_file_prefix = str(profile)
        try:
            # onnxruntime may read the weights in place, so they live as long as the session.
            self._weights = [ort.OrtValue.ortvalue_from_numpy(numpy_helper.to_array(w)) for w in skeleton.weights]
            if self._weights:
                options.add_external_initializers([weight.name for weight in skeleton.weights], self._weights)
            self._session = open_session(skeleton.model.SerializeToString(), options, provider, tf32=tf32)
        except Exception as error:  # onnxruntime's errors share no narrower base class
            raise RunError(error) from error

    def run(self, feed: Feed, seed: int = 0, run: int = 0) -> Feed:
        """All outputs. Inputs that the model does not take are ignored; `seed` and `run` decide the noise."""
        taken = {name: feed[name] for name in self._inputs if name in feed}
        try:
            results = self._session.run(self._outputs, taken | noise_feed(self._streams, seed, run))
        except Exception as error:
            raise RunError(error) from error
        return {name: _as_array(result) for name, result in zip(self._outputs, results, strict=True)}

    def end_profiling(self) -> Path:
        return Path(self._session.end_profiling())


def _as_array(result: object) -> np.ndarray:
    """A tensor as it is; a sequence or a map as all of its numbers in a row, each tensor behind its shape."""
    if isinstance(result, np.ndarray):
        return result
    if isinstance(result, dict):
        return np.array(list(result.values()))
    parts = [_as_array(part) for part in result] if isinstance(result, list) else []
    return np.concatenate([np.append(part.shape, part) for part in parts]) if parts else np.zeros(0)
