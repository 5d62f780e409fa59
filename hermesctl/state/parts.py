"""Hands each function and constructor the parts that its annotations name."""

import inspect
import typing
from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")


class Parts:
    """One instance of each class, built at first use. Those with an `aclose` are closed."""

    def __init__(self, stack: AsyncExitStack, *given: object) -> None:
        self._stack = stack
        self._built: dict[type, Any] = {type(part): part for part in (self, *given)}

    def provide(self, kind: Any, part: object) -> None:
        """Let `part` stand for a class or protocol."""
        self._built[kind] = part

    def get(self, kind: type[T]) -> T:
        if kind not in self._built:
            part = self._built[kind] = kind(*self.of(kind.__init__))
            if close := getattr(part, "aclose", None):
                self._stack.push_async_callback(close)
        return typing.cast(T, self._built[kind])

    def of(self, function: Callable[..., Any], given: Mapping[Any, object] = {}) -> list[Any]:
        """The parts to call `function` with. Those in `given` belong to this one call."""
        return [given[kind] if kind in given else self.get(kind) for kind in needs(function)]


@cache
def needs(function: Callable[..., Any]) -> list[type]:
    """The parts a function takes: its parameters before `/`, or all those of a constructor."""
    hints = typing.get_type_hints(function) if inspect.isfunction(function) else {}
    return [
        hints[parameter.name]
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name in hints
        and (function.__name__ == "__init__" or parameter.kind is parameter.POSITIONAL_ONLY)
    ]
