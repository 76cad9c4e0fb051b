"""A long write that can be done again in parts is abandoned as soon as another writer waits."""

from collections.abc import Callable
from contextvars import ContextVar, copy_context
from typing import TypeVar

T = TypeVar("T")
_is_awaited: ContextVar[Callable[[], bool] | None] = ContextVar("is_awaited", default=None)


class GaveWayError(Exception):
    """The write was abandoned."""


def unless_awaited(is_awaited: Callable[[], bool], write: Callable[[], T]) -> T:
    context = copy_context()
    context.run(_is_awaited.set, is_awaited)
    return context.run(write)


def give_way() -> None:
    """Long work calls this between its steps. It does nothing outside `unless_awaited`."""
    if (is_awaited := _is_awaited.get()) and is_awaited():
        raise GaveWayError
