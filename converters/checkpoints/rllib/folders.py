"""Finding one's way in RLlib's folders, each of which holds a class, its arguments and its state."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ....checks import limits
from ....checks.errors import InputError, blaming, did_you_mean
from ....checks.files import read_bytes
from ....checks.text import first_few
from ..formats import RLLIB_ALGORITHM_FILE, RLLIB_CLASS_FILE
from ..pickles import describe, name_of, read_pickle

_MODULES_IN_ALGORITHM = Path("learner_group", "learner", "rl_module")


@dataclass(frozen=True)
class Component:
    folder: Path
    trust_code: bool

    def __truediv__(self, name: str | Path) -> "Component":
        return Component(self.folder / name, self.trust_code)

    @property
    def exists(self) -> bool:
        return (self.folder / RLLIB_CLASS_FILE).is_file()

    def construction(self) -> tuple[Any, tuple[Any, ...], dict[str, Any]]:
        """The class, and the arguments and keywords that it was built with."""
        contents = self._read(RLLIB_CLASS_FILE)
        arguments, keywords = contents["ctor_args_and_kwargs"]
        return contents["class"], arguments, keywords

    def state(self, name: str = "state") -> Any:
        if (self.folder / f"{name}.msgpack").exists():
            raise InputError("checkpoints in msgpack are not supported: save this one with use_msgpack=False")
        return self._read(f"{name}.pkl")

    def _read(self, name: str) -> Any:
        shown = f"{self.folder.name}/{name}"
        with blaming(shown):
            data = read_bytes(self.folder / name, limits.CHECKPOINT_BYTES)
        return read_pickle(data, shown, trust_code=self.trust_code)


def find_module(checkpoint: Component, policy_id: str | None) -> Component:
    if (checkpoint.folder / "policies").is_dir() and not (checkpoint / _MODULES_IN_ALGORITHM).exists:
        raise InputError(
            "this checkpoint is of RLlib's old API stack. Export it with `policy.export_model(folder, onnx=11)`, "
            "and convert that file"
        )
    top = checkpoint / _MODULES_IN_ALGORITHM if (checkpoint.folder / RLLIB_ALGORITHM_FILE).is_file() else checkpoint
    names = sorted(child.name for child in top.folder.iterdir() if (top / child.name).exists)
    if not names and policy_id in (None, top.folder.resolve().name):
        return top
    if names and not name_of(kind := top.construction()[0]).startswith("ray.rllib."):
        raise InputError(
            f"the modules are run by a custom class, {describe(kind)}. If it does no more than call them, "
            "name the folder of one of them"
        )
    if policy_id is None and len(names) > 1:
        raise InputError(f"the checkpoint has several policies: choose one of {first_few(names, 12)} with --policy")
    if policy_id is not None and policy_id not in names:
        known = first_few(names, 12) or "only one, which has no name"
        raise InputError(f"the checkpoint has no policy '{policy_id}': it has {known}.{did_you_mean(policy_id, names)}")
    return top / (policy_id or names[0])


def find_algorithm(module: Component) -> Component | None:
    """The Algorithm checkpoint around a module. It counts even if the user named only the module's folder."""
    modules = module.folder.resolve().parent
    if modules.parts[-3:] != _MODULES_IN_ALGORITHM.parts or not (modules.parents[2] / RLLIB_ALGORITHM_FILE).is_file():
        return None
    return Component(modules.parents[2], module.trust_code)
