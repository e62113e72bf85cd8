"""The members of the zip file: `data`, which is JSON with pickles inside, and the weights."""

import base64
import io
import json
import pickle
from pathlib import Path
from typing import Any

from ..archives import open_archive, read_torch_file
from ..pickles import needs_trust, read_pickle
from ..weights import Weights

_PICKLED = ":serialized:"


class Archive:
    def __init__(self, path: Path, *, trust_code: bool) -> None:
        self._trust_code = trust_code
        with open_archive(path) as archive:
            self._data = json.loads(archive.read("data").decode("utf-8-sig"))
            self.state_dict = read_torch_file(io.BytesIO(archive.read("policy.pth")), trust_code=trust_code)
        self.weights = Weights(self.state_dict)

    def __contains__(self, name: str) -> bool:
        return name in self._data

    def field(self, name: str) -> Any:
        """An attribute of the algorithm. Nothing in it is run."""
        if (data := self._pickle(name)) is None:
            return self._data[name]
        return read_pickle(data, f"the field '{name}'", trust_code=self._trust_code)

    def live_field(self, name: str, cause: str) -> Any:
        """The same as real objects, which runs the checkpoint's code. `cause` says why that is needed."""
        if not self._trust_code:
            raise needs_trust(cause)
        data = self._pickle(name)
        return self._data[name] if data is None else pickle.loads(data)

    def _pickle(self, name: str) -> bytes | None:
        value = self._data[name]
        return base64.b64decode(value[_PICKLED]) if isinstance(value, dict) and _PICKLED in value else None
