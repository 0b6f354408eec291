"""Everything that a task is made of, found by walking it, so that no setting can be forgotten.

The walk errs toward seeing a change: that only makes a resumed run check more of its replicates.
"""

import dataclasses
import functools
import hashlib
import site
import sys
import sysconfig
from collections.abc import Iterable, Mapping
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from wilks._arrays import Floats

_PACKAGE = Path(__file__).parents[1]
_BLOCK = 1 << 20
# Fields of wilks' own objects that say where work runs, and never what it gives.
_PLACEMENT = frozenset({"n_jobs", "executor", "progress", "checkpoint"})


class Identity(NamedTuple):
    """What a run is of. Its `numbers` are computed, so they vary a little with CPU and version."""

    digest: str
    numbers: Floats

    def matches(self, other: "Identity", within: float = 1e-6) -> bool:
        return (
            self.digest == other.digest
            and self.numbers.shape == other.numbers.shape
            and np.allclose(self.numbers, other.numbers, within, 1e-6, equal_nan=True)
        )


class Anatomy(NamedTuple):
    """The caller's code and objects in a task, and wilks' own, which vary with its `source`."""

    callers: Identity
    own: Identity
    source: str


class _Tally:
    def __init__(self) -> None:
        self._digest, self._numbers = hashlib.sha256(), list[float]()

    def add(self, value: Any) -> None:
        if isinstance(value, float):
            self._numbers.append(value)
        elif not isinstance(value, np.ndarray):
            self._digest.update(ascii(value).encode() + b"\0")
        elif value.dtype.kind != "f":
            self.add(value.shape)
            self._digest.update(value.tobytes())
        else:
            self.add(value.shape)
            flat = value.reshape(-1)
            self._numbers += [_project(flat[i : i + _BLOCK]) for i in range(0, len(flat), _BLOCK)]

    def identity(self) -> Identity:
        return Identity(self._digest.hexdigest(), np.array(self._numbers, np.float64))


def _project(values: Any) -> float:
    """A number that moves with every value and with their order, but hardly with last bits."""
    tamed = np.arcsinh(np.nan_to_num(values.astype(np.float64), nan=-1e100))
    return float((tamed * np.cos(np.arange(len(values)))).sum())


def dissect(task: Any) -> Anatomy:
    """The anatomy of a task, which is the same in every process."""
    callers, own = _Tally(), _Tally()
    seen: dict[int, Any] = {}  # Holding the objects keeps their ids from being used again.
    waiting = [(task, own)]
    while waiting:
        item, tally = waiting.pop()
        plain = item.item() if isinstance(item, np.generic) else item
        if plain is None or isinstance(plain, str | bytes | int | float | complex | np.generic):
            tally.add(plain)
        elif isinstance(item, np.ndarray) and not item.dtype.hasobject:
            tally.add(np.asarray(item))
        elif id(item) not in seen:
            seen[id(item)] = item
            author = _author(item if isinstance(item, type | FunctionType) else type(item))
            tally = {"wilks": own, "caller": callers}.get(author, tally)
            parts = list(_parts(item, author))
            tally.add((type(item).__name__, len(parts)))
            waiting += [(part, tally) for part in parts]
    return Anatomy(callers.identity(), own.identity(), _source_digest())


def _parts(item: Any, author: str) -> Iterable[Any]:
    if isinstance(item, ModuleType):
        return [item.__name__]
    if isinstance(item, type):
        return _class_parts(item) if author == "caller" else [item.__qualname__]
    if isinstance(item, FunctionType):
        return _function_parts(item, author)
    if isinstance(item, CodeType):
        return [item.co_code, item.co_names, *(_exactly(value) for value in item.co_consts)]
    if isinstance(item, property | functools.cached_property):
        return [item.fget if isinstance(item, property) else item.func]
    if isinstance(item, staticmethod | classmethod) or (
        callable(item) and "__wrapped__" in getattr(item, "__dict__", ())
    ):
        return [item.__wrapped__]
    if type(item) in (list, tuple):
        return list(item)
    if isinstance(item, set | frozenset):
        return sorted(item, key=repr)
    if isinstance(item, Mapping) and author != "caller":
        # A dict that was filled from a set of names has another order in each process.
        keys = sorted(item) if all(isinstance(key, str) for key in item) else item
        return [part for key in keys for part in (key, item[key])]
    if type(item).__module__.startswith("pandas.") and hasattr(item, "to_numpy"):
        # Their pickles also tell how the values happen to be laid out.
        return [item.to_numpy(), *getattr(item, "axes", ())]
    if author == "wilks" and dataclasses.is_dataclass(item):
        names = [f.name for f in dataclasses.fields(item) if f.name.lstrip("_") not in _PLACEMENT]
        return [type(item), *(getattr(item, name, None) for name in names)]
    return [type(item), *_pickled_parts(item)]


def _exactly(constant: Any) -> Any:
    """A number that was typed in has no last bits to forgive."""
    return repr(constant) if isinstance(constant, float) else constant


def _class_parts(kind: type) -> Iterable[Any]:
    yield from kind.__bases__
    for name, member in vars(kind).items():
        bookkeeping = name.startswith(("__", "_abc_")) and not isinstance(member, FunctionType)
        if not bookkeeping:
            yield from (name, member)


def _function_parts(function: FunctionType, author: str) -> Iterable[Any]:
    yield from (function.__defaults__, function.__kwdefaults__)
    for cell in function.__closure__ or ():
        try:
            yield cell.cell_contents
        except ValueError:  # The variable is not yet assigned.
            yield None
    if author != "caller":
        yield function.__qualname__
        return
    yield function.__code__
    names = _names_used(function.__code__)
    used = [function.__globals__[name] for name in names if name in function.__globals__]
    yield from used
    for module in used:
        if isinstance(module, ModuleType) and _author_of_module(module.__name__) == "caller":
            yield from (vars(module)[name] for name in names if name in vars(module))


def _names_used(code: CodeType) -> list[str]:
    inner = [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    return [*code.co_names, *(name for each in inner for name in _names_used(each))]


def _pickled_parts(item: Any) -> Iterable[Any]:
    """What a pickle would hold, less what is cached."""
    try:
        recipe = item.__reduce_ex__(4)
    except Exception:  # A lock, an open file or a compiled workspace; each refuses in its own way.
        return []
    if isinstance(recipe, str):
        return [recipe]
    _, arguments, state, items, pairs = (*recipe, None, None, None)[:5]
    if isinstance(state, dict):
        state = {name: value for name, value in state.items() if not _is_cached(item, str(name))}
    return [arguments, state or None, *(items or ()), *(pairs or ())]


def _is_cached(item: Any, name: str) -> bool:
    """A stored hash counts too, since that of text differs in each process."""
    return name == "_hash" or isinstance(getattr(type(item), name, None), functools.cached_property)


def _author(definition: Any) -> str:
    return _author_of_module(str(definition.__module__))


@functools.cache
def _author_of_module(name: str) -> str:
    """One of "wilks", "library" (installed, so known by its names alone) and "caller"."""
    package = name.partition(".")[0]
    if package == "wilks":
        return "wilks"
    if package in sys.stdlib_module_names:
        return "library"
    file = getattr(sys.modules.get(package), "__file__", None)
    shelves = [*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("platlib")]
    installed = package != "__main__" and file and any(map(Path(file).is_relative_to, shelves))
    return "library" if installed else "caller"


@functools.cache
def _source_digest() -> str:
    digest = hashlib.sha256()
    for path in sorted(_PACKAGE.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()
