"""Every error that bm25db raises."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

_PASSWORD = re.compile(r"(?<=\w:[/\\])([/\\]?[^\s:/\\@]*:)\S*@")  # A `Path` made from a URL has lost a slash.


def censored(message: str) -> str:
    """Without the password of any URL, which may have been given where something else belongs."""
    return _PASSWORD.sub(r"\1***@", message)


class Error(Exception):
    """The base of all bm25db errors. The message names the cause."""

    def __init__(self, *args: object) -> None:
        super().__init__(*(censored(one) if isinstance(one, str) else one for one in args))


class DocumentError(Error, ValueError):
    """A document, or its id, cannot be stored."""


class OptionError(Error, ValueError):
    """An argument is of the wrong kind, out of range, or at odds with the index."""


class QueryError(OptionError):
    """A query, filter or request is malformed or past a limit."""


class UnsupportedError(OptionError):
    """A cluster was asked for something that only an index in a file can do."""


class SourceError(Error):
    """A file, folder or table cannot be read."""


class StorageError(Error):
    """The index file cannot be opened, read or written."""


class DamagedError(StorageError):
    """The index file is damaged."""


class BusyError(StorageError, TimeoutError):
    """Another writer held the index for longer than the timeout."""


class ModelError(Error):
    """An embedder or ranker is missing, or does not fit the index."""


@contextmanager
def needs_extra(extra: str, purpose: str) -> Iterator[None]:
    """Wrap the import of an optional dependency, so that its absence names the extra to install."""
    try:
        yield
    except ImportError as error:
        raise Error(f"{purpose} needs the '{extra}' extra: install bm25db[{extra}] ({error})") from error
