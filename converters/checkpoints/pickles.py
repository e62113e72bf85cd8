"""Reading a pickle without running any of it.

Nothing that a pickle names is imported. Plain data comes back as it is; every other object becomes a `Record` of the
name, the arguments and the state that would have built it.
"""

import io
import pickle
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

import numpy as np

from ...checks.errors import InputError
from .pickle_limits import check_limits

_FRAMEWORKS = ("cloudpickle", "gym", "gymnasium", "numpy", "ray", "sb3_contrib", "stable_baselines3", "torch")
_CALLED_BY_FRAMEWORKS = ("builtins.getattr", "collections.defaultdict", "collections.deque", "functools.partial")


def needs_trust(cause: str) -> InputError:
    return InputError(f"{cause}. Loading it can run any code, so pass --trust-code only if you trust its source")


class Record:
    """An object that was not built. Each name in a pickle becomes a subclass, so classes stay apart from objects."""

    qualified_name = ""
    arguments: tuple[Any, ...] = ()
    state: Any = None

    def __new__(cls, *arguments: Any, **keywords: Any) -> "Record":
        record = super().__new__(cls)
        record.arguments = arguments
        return record

    def __call__(self, *arguments: Any) -> "Record":
        return type(self)(*arguments)

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __setitem__(self, key: object, value: object) -> None:
        """What a pickled mapping holds is of no use here."""

    def extend(self, items: object) -> None:
        """Nor is what a pickled sequence holds."""

    def __repr__(self) -> str:
        return f"<{self.qualified_name}>"


def name_of(value: object) -> str:
    """`module.Name` of a pickled class or function, or of a pickled object's class. Empty for plain data."""
    return getattr(value, "qualified_name", "")


def describe(value: object) -> str:
    """How a message names a pickled value."""
    if name_of(value).startswith(("cloudpickle.", "ray.cloudpickle.")):
        return "a function stored in the checkpoint"
    return name_of(value) or (repr(value)[:80] if isinstance(value, str | int | float | None) else type(value).__name__)


def read_pickle(data: bytes, what: str, *, trust_code: bool = False) -> Any:
    """The contents. `what` names the pickle in messages.

    One that would call anything outside the training frameworks is refused. `trust_code` reads it all the same, but
    still runs nothing.
    """
    try:
        check_limits(data, what)
        return _InertUnpickler(io.BytesIO(data), what, trust_code).load()
    except InputError:
        raise
    except Exception as error:  # a damaged pickle can raise anything
        raise InputError(f"{what} is not a readable pickle: {error}") from error


def as_array(value: Any) -> np.ndarray:
    """A pickled array or number as an array."""
    if name_of(value).endswith(".multiarray._reconstruct"):
        _version, shape, dtype, in_fortran_order, data = value.state
        return _from_buffer(data, dtype, shape, "F" if in_fortran_order else "C")
    if isinstance(value, np.ndarray | int | float):
        return np.asarray(value)
    raise ValueError(f"found {describe(value)} in place of an array")


def as_dtype(record: Record) -> np.dtype:
    dtype = np.dtype(str(record.arguments[0])).newbyteorder(record.state[1])
    if dtype.kind not in "biufU":
        raise ValueError(f"an array holds values of type {dtype}")
    return dtype


def _from_buffer(data: bytes, dtype: Record, shape: Any, order: Any, axis_order: Any = None) -> np.ndarray:
    values = np.frombuffer(data, as_dtype(dtype))
    return values.reshape(shape).transpose(axis_order) if order == "K" else values.reshape(shape, order=order)


def _scalar(dtype: Record, data: bytes) -> object:
    return np.frombuffer(data, as_dtype(dtype)).item()


def _record_class(qualified_name: str) -> type[Record]:
    return type("Record", (Record,), {"qualified_name": qualified_name})


def _class_stored_by_value(_metaclass: object, name: str, *_rest: object) -> type[Record]:
    """cloudpickle stores a class of the training script with its code. Such a class never passes for a known one."""
    return _record_class(f"__main__.{name}")


_PLAIN_DATA: dict[str, Callable[..., object]] = {
    "builtins.frozenset": frozenset,
    "builtins.set": set,
    "collections.OrderedDict": OrderedDict,
    "cloudpickle.cloudpickle._make_skeleton_class": _class_stored_by_value,
    "ray.cloudpickle.cloudpickle._make_skeleton_class": _class_stored_by_value,
    "numpy._core.multiarray.scalar": _scalar,
    "numpy.core.multiarray.scalar": _scalar,
    "numpy._core.numeric._frombuffer": _from_buffer,
    "numpy.core.numeric._frombuffer": _from_buffer,
}


class _InertUnpickler(pickle.Unpickler):
    def __init__(self, file: io.BytesIO, what: str, trust_code: bool) -> None:
        super().__init__(file)
        self._what, self._trust_code = what, trust_code

    def find_class(self, module_name: str, global_name: str, /) -> Any:
        name = f"{module_name}.{global_name}"
        if name in _PLAIN_DATA:
            # A wrapper of its own, since a pickle can set attributes on whatever it is handed.
            return lambda *arguments: _PLAIN_DATA[name](*arguments)
        record_class = _record_class(name)
        is_expected = module_name.partition(".")[0] in _FRAMEWORKS or name in _CALLED_BY_FRAMEWORKS
        if not (is_expected or self._trust_code):
            # Merely naming a class is harmless, and the loader can then say which setting names it.
            record_class.__init__ = self._refusal(name)
        return record_class

    def _refusal(self, name: str) -> Callable[..., None]:
        def refuse(*_arguments: object) -> None:
            raise needs_trust(f"{self._what} would call {name}, which no standard checkpoint does")

        return refuse
