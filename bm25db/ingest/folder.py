"""A folder of files as a source."""

import os
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from stat import S_ISDIR, S_ISREG
from typing import Any

from bm25db.documents import Document
from bm25db.errors import OptionError, SourceError
from bm25db.ingest.extract import MAX_FILE_SIZE, extract
from bm25db.ingest.files import identity, outwait_tick
from bm25db.ingest.gitignore import Rules, ignored, rules_above, rules_of
from bm25db.ingest.patterns import Patterns
from bm25db.ingest.source import Failure, Item, Origin, Scan
from bm25db.ingest.text import codec, printable

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MOUNTED = " mounted"  # In the mark of a file that is on another drive than the folder.


class Folder:
    """The files under `path`. A document's id is `name`, by default the folder's full path, and then the file's path.

    `include` and `exclude` take patterns in the syntax of .gitignore. An option that is left out is as the index has
    stored it; at first .gitignore files are honoured, hidden files and links skipped, and text is UTF-8.
    """

    parallel = True
    unsearched: tuple[str, ...] = ("path", "folder", "extension")

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        name: str | None = None,
        include: str | Iterable[str] | None = None,
        exclude: str | Iterable[str] | None = None,
        gitignore: bool | None = None,
        hidden: bool | None = None,
        follow_links: bool | None = None,
        encoding: str | None = None,
        max_size: int | None = None,
    ) -> None:
        if not os.fspath(path):
            raise OptionError("the folder's path is empty; the current folder is '.'")
        if max_size is not None and (type(max_size) is not int or max_size < 1):
            raise OptionError(f"max_size is a whole number of bytes from 1, not {max_size!r}")
        self._root = os.path.realpath(os.path.expanduser(path))  # noqa: PTH111 (Path's version raises on '~draft')
        self.path: Path | None = Path(self._root)
        self.name = printable(name or Path(self._root).as_posix())
        include, exclude = _listed(include), _listed(exclude)
        self._include, self._exclude = Patterns.from_option(include), Patterns.from_option(exclude)
        self._gitignore, self._hidden, self._follow_links = gitignore is None or gitignore, hidden, follow_links
        self._encoding, self._max_size = codec(encoding), max_size or MAX_FILE_SIZE
        options = {
            "include": include,
            "exclude": exclude,
            "gitignore": gitignore,
            "hidden": hidden,
            "follow_links": follow_links,
            "encoding": encoding,
            "max_size": max_size,
        }
        self.origin = Origin("folder", self._root, self._root, options)

    def with_options(self, options: Mapping[str, Any]) -> "Folder":
        return Folder(self._root, name=self.name, **options)

    def scan(self, marks: Mapping[str, str], avoid: Sequence[Path]) -> Scan:
        files: list[tuple[str, str, str]] = []
        yield from self._walk(files, avoid, [key for key, mark in marks.items() if _MOUNTED in mark])
        load = partial(_load, self.name.rstrip("/"), self._encoding, self._max_size)
        for number, (key, mark, path) in enumerate(files, 1):
            yield Item(key, mark, partial(load, key, path), number / len(files))

    def _walk(self, files: list[tuple[str, str, str]], avoid: Sequence[Path], mounted: list[str]) -> Iterator[Failure]:
        """Fill `files` with keys, marks and paths. Paths stay strings here: a Path costs more than a `stat`."""
        own_paths = {os.path.realpath(path) for path in avoid}  # For those that appear during the walk.
        own = set()
        for path in avoid:
            with suppress(OSError):
                own.add(identity(path.stat()))
        own.discard(None)
        options = "" if self._encoding == "utf-8-sig" else self._encoding
        visited, drive = set(), 0
        folders: deque[tuple[str, str, Rules]] = deque([(self._root, "", ())])
        while folders:
            folder, base, rules = folders.pop()
            try:
                status = Path(folder).stat()
                if (known_as := identity(status) or os.path.realpath(folder)) in visited:
                    continue
                visited.add(known_as)
                with os.scandir(folder) as listing:
                    entries = {entry.name: entry for entry in listing}
                if self._gitignore and not base:
                    rules = rules_above(Path(folder))
                if self._gitignore and (".gitignore" in entries or ".git" in entries):
                    rules = (*rules_of(Path(folder), base), *rules)
            except OSError as error:
                message = f"{printable(str(error.filename or folder))} cannot be read: {error.strerror}"
                if not base:
                    raise SourceError(message) from None
                yield Failure(printable(base), message, is_prefix=True)
                continue
            drive = drive if base else status.st_dev
            suffix = options + _MOUNTED * (status.st_dev != drive)
            if not entries and base and status.st_dev == drive and any(key.startswith(base) for key in mounted):
                remedy = "mount it again, or remove or exclude the folder to drop its documents"
                yield Failure(printable(base), f"the drive at {printable(folder)} is missing; {remedy}", is_prefix=True)
            deciding = (self._exclude, *rules) if self._exclude else rules
            for name in sorted(entries):
                entry, relative = entries[name], base + name
                if name[0] == "." and (not self._hidden or name == ".git"):
                    continue
                try:
                    if (is_link := entry.is_symlink()) and not self._follow_links:
                        continue
                    if deciding and ignored(deciding, relative + "/" * entry.is_dir(), name):
                        continue
                    status = os.stat(entry.path)  # noqa: PTH116 (on Windows the entry's own is stale and has no inode)
                except OSError as error:
                    # A file that just vanished is gone, but a link may lead to a drive that is only unplugged.
                    if not isinstance(error, FileNotFoundError) or os.path.lexists(entry) or not Path(folder).exists():
                        message = f"{printable(entry.path)} cannot be read: {error.strerror}"
                        yield Failure(printable(relative), message, is_prefix=True)
                    continue
                if S_ISDIR(status.st_mode):
                    # Links come last, so that a folder reached both ways keeps its real path.
                    (folders.appendleft if is_link else folders.append)((entry.path, relative + "/", rules))
                elif (
                    S_ISREG(status.st_mode)
                    and identity(status) not in own
                    and entry.path not in own_paths
                    and (not self._include or self._include.cover(relative))
                ):
                    # The change time gives away an edit that puts the size and the modification time back.
                    mark = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}{suffix}"
                    files.append((printable(relative), mark, entry.path))


def _listed(patterns: str | Iterable[str] | None) -> list[str] | None:
    if patterns is None:
        return None
    return [patterns] if isinstance(patterns, str) else list(patterns)


def _load(source: str, encoding: str, max_size: int, key: str, path: str) -> Document | None:
    try:
        status = Path(path).stat()
        modified = _EPOCH + timedelta(microseconds=status.st_mtime_ns // 1000)
    except (OSError, OverflowError) as error:
        raise SourceError(f"{printable(path)} cannot be read: {error}") from None
    outwait_tick(status)
    if (content := extract(path, encoding=encoding, max_size=max_size)) is None:
        return None
    folder, _, name = key.rpartition("/")
    stem, extension = os.path.splitext(name.removesuffix(".gz"))  # noqa: PTH122
    about = {"id": f"{source}/{key}", "path": key, "folder": folder, "name": name, "extension": extension[1:].lower()}
    return about | content | {"title": content.get("title") or stem, "modified": modified}
