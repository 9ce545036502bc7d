"""Keeps the Python names of earlier releases working, each with a deprecation warning.

`old_names.MOVED` says where a module or a name went. An import finder serves the modules that are gone, and gives a
module `__getattr__` to those that stay. Neither is visible to the type checker, so new code cannot use an old name.
The same finder gives the classes and functions in `old_names.RENAMED` their old fields, methods and arguments.
"""

import sys
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partial, wraps
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import FunctionType, ModuleType
from typing import Any, TypeVar

from core.old_names import ARGUMENTS, MOVED, RENAMED

T = TypeVar("T")

# The packages that have lost a module, and the modules that are gone or hold an old name.
_PACKAGES = frozenset(path.rpartition(".")[0] for path in MOVED if ":" not in path)
_MODULES = _PACKAGES | {path.partition(":")[0] for path in (*MOVED, *RENAMED)}


class OldNameWarning(DeprecationWarning):
    """A name of an earlier release was used."""


def install_finder() -> None:
    sys.meta_path.insert(0, _Finder())


def renamed(**new_by_old: str) -> Callable[[T], T]:
    """Decorates a function or a class, so that the old names of its arguments and attributes still work."""

    def decorate(target: Any) -> Any:
        if not isinstance(target, type):
            return _taking_old_arguments(target, new_by_old)
        for name, member in list(vars(target).items()):
            if name == "__init__" or (isinstance(member, FunctionType) and not name.startswith("_")):
                setattr(target, name, _taking_old_arguments(getattr(target, name), new_by_old))
            elif isinstance(member, classmethod):
                setattr(target, name, classmethod(_taking_old_arguments(member.__func__, new_by_old)))
        for old, new in new_by_old.items():
            if old not in vars(target):
                setattr(target, old, _Alias(old, new))
        return target

    return decorate


class _Finder:
    def find_spec(self, name: str, path: Sequence[str] | None, _target: object = None) -> ModuleSpec | None:
        if name not in _MODULES:
            return None
        if name in MOVED:
            return ModuleSpec(name, _GoneLoader(name, ""), is_package=True)
        spec = PathFinder.find_spec(name, path)
        if spec and spec.origin:
            spec.loader = _Loader(name, spec.origin)
        return spec


class _Loader(SourceFileLoader):
    """Loads a module as usual, and then gives it its old names."""

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        module = ModuleType(spec.name)
        vars(module)["__getattr__"] = partial(_look_up, spec.name)
        if spec.name in _PACKAGES:
            # A package that has become one file must still lead to its old modules.
            module.__path__ = spec.submodule_search_locations or []
        return module

    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        for path, new_by_old in RENAMED.items():
            owner, _, name = path.partition(":")
            if owner == module.__name__:
                setattr(module, name, renamed(**new_by_old)(getattr(module, name)))


class _GoneLoader(_Loader):
    """Makes a module that has no file any more."""

    def exec_module(self, module: ModuleType) -> None:
        _warn(module.__name__, MOVED[module.__name__])


def _public_names(module: str) -> list[str]:
    """What `from module import *` gives: its names of today, and its old ones."""
    today = vars(import_module(MOVED.get(module, module)))
    old = [path.partition(":")[2] for path in MOVED if path.startswith(f"{module}:")]
    return [name for name in (*today, *old) if not name.startswith("_")]


def _look_up(module: str, name: str) -> Any:
    if name == "__all__":
        return _public_names(module)
    path = MOVED.get(f"{module}:{name}")
    if not path and module in MOVED and not name.startswith("__") and f"{module}.{name}" not in MOVED:
        path = f"{MOVED[module]}:{name}"
    if not path:
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    new_module, _, new_name = path.partition(":")
    value: Any = import_module(new_module)
    for attribute in new_name.split("."):
        value = getattr(value, attribute)
    _warn(f"{module}.{name}", f"{new_module}.{new_name}")
    return _taking_old_arguments(value, ARGUMENTS) if isinstance(value, FunctionType) else value


class _Alias:
    """An attribute's old name."""

    def __init__(self, old: str, new: str) -> None:
        self._old, self._new = old, new

    def __get__(self, instance: object, owner: type) -> Any:
        if instance is None and not hasattr(owner, self._new):
            return self
        _warn(f"{owner.__name__}.{self._old}", self._new)
        return getattr(owner if instance is None else instance, self._new)

    def __set__(self, instance: object, value: object) -> None:
        setattr(instance, self._new, value)


def _taking_old_arguments(function: Callable[..., Any], new_by_old: Mapping[str, str]) -> Callable[..., Any]:
    """The function itself, unless one of its arguments was renamed."""
    import inspect

    parameters = inspect.signature(function).parameters
    names = {old: new for old, new in new_by_old.items() if new in parameters and old not in parameters}
    if not names:
        return function

    def translated(keywords: Mapping[str, Any]) -> dict[str, Any]:
        result = dict(keywords)
        # The old name wins, since `dataclasses.replace` passes the new one too.
        for old in keywords.keys() & names.keys():
            _warn(f"The argument {old}", names[old])
            result[names[old]] = result.pop(old)
        return result

    def call(*arguments: Any, **keywords: Any) -> Any:
        return function(*arguments, **translated(keywords))

    async def call_async(*arguments: Any, **keywords: Any) -> Any:
        return await function(*arguments, **translated(keywords))

    wrapper = wraps(function)(call_async if inspect.iscoroutinefunction(function) else call)
    vars(wrapper)["old_arguments"] = getattr(function, "old_arguments", {}) | names
    return wrapper


def _warn(old: str, new: str) -> None:
    warnings.warn(f"{old} is now {new}.", OldNameWarning, stacklevel=3)
