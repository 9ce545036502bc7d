"""Compiles a dataclass's methods when they are first used.

Before Python 3.13, `dataclass` compiles each method by itself as the class is made. That is six for a frozen class, and
a third of the time that it takes to import the engine, which never calls most of them.
"""

import dataclasses
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any


@contextmanager
def lazy_dataclasses() -> Iterator[None]:
    """Gives lazy methods to the dataclasses that are made in the block."""
    if sys.version_info >= (3, 13):
        yield
        return
    names = vars(dataclasses)
    create = names["_create_fn"]
    names["_create_fn"] = partial(_LazyMethod, create)
    try:
        yield
    finally:
        names["_create_fn"] = create


class _LazyMethod:
    """Stands for a method until it is looked up, and then puts the method in its own place."""

    def __init__(self, create: Callable[..., Any], name: str, *arguments: Any, **keywords: Any) -> None:
        self.__name__ = name
        self._create = partial(create, name, *arguments, **keywords)

    @cached_property
    def _function(self) -> Any:
        return self._create()

    def __get__(self, instance: object, owner: type) -> Any:
        for each in owner.__mro__:
            if vars(each).get(self.__name__) is self:
                self._function.__qualname__ = f"{each.__qualname__}.{self.__name__}"
                setattr(each, self.__name__, self._function)
        return self._function.__get__(instance, owner)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        """Calls the method for a wrapper, such as that of `__repr__`, which never looks it up."""
        return self._function(*arguments, **keywords)
