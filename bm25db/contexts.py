"""Context managers that clean up even if Ctrl-C arrives while they are entered or left.

An interrupt can arrive at the end of `__enter__` or the start of `__exit__`. `contextlib` then leaves the cleanup to
the garbage collector, which never comes while a notebook or a debugger keeps the traceback.

A `with` statement fetches `__exit__` before it enters, and drops it however it ends. Here each statement gets an
`__exit__` object of its own, which no traceback refers to. If that is dropped before it has finished, a weak
reference's callback cleans up at once, in the same thread.
"""

import contextlib
import weakref
from collections.abc import Callable, Iterator
from functools import partial, wraps
from typing import Any, Generic, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


class _WatchedExit:
    def __get__(self, context: Any, owner: Any) -> Callable[..., bool | None]:
        leave: Callable[..., bool | None] = owner.leave
        if context is not None:  # It is None when `ExitStack` looks `__exit__` up on the class.
            leave = partial(leave, context)
            context.watch = weakref.ref(leave, context.abandon)
        return leave


class Finally:
    """Like a `finally` clause, but `cleanup` runs again if it is interrupted. It must be safe to repeat."""

    __exit__ = _WatchedExit()

    def __init__(self, cleanup: Callable[[], object]) -> None:
        self._cleanup = cleanup

    def __enter__(self) -> None:
        pass

    def leave(self, *_: object) -> None:
        self._cleanup()
        self.watch = None

    def abandon(self, _: object) -> None:
        self._cleanup()


class _GeneratorContext(Generic[T]):
    __exit__ = _WatchedExit()

    def __init__(self, context: "contextlib._GeneratorContextManager[T]") -> None:
        self._context = context

    def __enter__(self) -> T:
        return self._context.__enter__()

    def leave(self, *error: Any) -> bool | None:
        handled = self._context.__exit__(*error)
        self.watch = None
        return handled

    def abandon(self, _: object) -> None:
        self._context.gen.close()


def contextmanager(function: Callable[P, Iterator[T]]) -> Callable[P, contextlib.AbstractContextManager[T]]:
    """Like `contextlib.contextmanager`, but an interrupt never leaves the generator suspended."""
    plain = contextlib.contextmanager(function)

    @wraps(function)
    def create(*arguments: P.args, **options: P.kwargs) -> Any:
        return _GeneratorContext(plain(*arguments, **options))

    return create
