"""An index for an asyncio program. Each call runs whole on the thread that aiosqlite keeps for the connection."""

from collections.abc import Callable, Coroutine
from functools import update_wrapper
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar

from sqlalchemy import Connection
from sqlalchemy.util import greenlet_spawn

from bm25db.index.admin import Administration
from bm25db.index.documents import Documents
from bm25db.index.searchable import Searchable
from bm25db.index.searching import Searching

if TYPE_CHECKING:
    from bm25db.index import Index

P = ParamSpec("P")
T = TypeVar("T")


def for_asyncio(index: "Index", bind: Any) -> "AsyncIndex | InsideRunSync | None":
    """What `using` gives for a connection or session whose statements go through an event loop; None for any other."""
    bind = bind() if hasattr(bind, "session_factory") else bind  # A scoped session gives the current one.
    if plain := getattr(bind, "sync_session", None) or getattr(bind, "sync_connection", None):
        return AsyncIndex(index, plain)
    connected = bind if isinstance(bind, Connection) else getattr(bind, "bind", None)
    return InsideRunSync(index, bind) if connected and connected.dialect.is_async else None


def _awaited(
    method: Callable[Concatenate[Any, P], T],
) -> Callable[Concatenate["AsyncIndex", P], Coroutine[Any, Any, T]]:
    async def call(self: "AsyncIndex", /, *arguments: P.args, **options: P.kwargs) -> T:
        return await self.run(lambda index: method(index, *arguments, **options))

    update_wrapper(call, method)
    return call


class AsyncIndex:
    """What `Index.using` gives for an `AsyncSession` or `AsyncConnection`: the index inside its transaction.

    It has these methods of `Index`, to be awaited: `search`, `count`, `ids`, `similar`, `request`, `explain`,
    `highlight`, `suggest`, `correct`, `get`, `add`, `add_many`, `update`, `update_many`, `delete`, `delete_many`,
    `follow`, `unfollow`, `stats` and `check`. None of their work is done on the event loop.
    """

    def __init__(self, index: "Index", bind: Any) -> None:
        self._joined = InsideRunSync(index, bind)

    async def run(self, function: Callable[["Index"], T]) -> T:
        """Call a function with the plain `Index`, in the same transaction and off the loop, and give its result.

        This reaches every other method, as in `run(lambda index: index.configure(fuzzy=True))`. The function must not
        use the session.
        """
        return await greenlet_spawn(self._joined.run, function)

    search = _awaited(Searching.search)
    count = _awaited(Searching.count)
    ids = _awaited(Searching.ids)
    similar = _awaited(Searching.similar)
    request = _awaited(Searching.request)
    explain = _awaited(Searching.explain)
    highlight = _awaited(Searching.highlight)
    suggest = _awaited(Searching.suggest)
    correct = _awaited(Searching.correct)
    get = _awaited(Documents.get)
    add = _awaited(Searchable.add)
    add_many = _awaited(Searchable.add_many)
    update = _awaited(Searchable.update)
    update_many = _awaited(Searchable.update_many)
    delete = _awaited(Searchable.delete)
    delete_many = _awaited(Searchable.delete_many)
    follow = _awaited(Documents.follow)
    unfollow = _awaited(Documents.unfollow)
    stats = _awaited(Administration.stats)
    check = _awaited(Administration.check)


class InsideRunSync:
    """The same methods for the plain session that `run_sync` and ORM events get, where SQLAlchemy does the awaiting."""

    def __init__(self, index: "Index", bind: Any) -> None:
        self._index, self._bind = index, bind

    def run(self, function: Callable[["Index"], T]) -> T:
        return self._index._live.store.lend(self._bind, lambda lent: function(self._index._joining(lent)))

    def __getattr__(self, name: str) -> Any:
        if not hasattr(getattr(AsyncIndex, name, None), "__wrapped__"):
            raise AttributeError(f"with asyncio, reach {name!r} through `run(lambda index: ...)`")
        return lambda *arguments, **options: self.run(lambda index: getattr(index, name)(*arguments, **options))
