"""A folder of files as a source."""

import os
import time
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from stat import S_ISDIR, S_ISREG

from bm25db.documents import Document
from bm25db.errors import OptionError, SourceError
from bm25db.ingest.extract import MAX_FILE_SIZE, extract
from bm25db.ingest.patterns import Patterns
from bm25db.ingest.source import Failure, Item, Scan
from bm25db.ingest.text import codec, printable

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MOUNTED = " mounted"  # In the mark of a file that is on another drive than the folder.


class Folder:
    """The files under `path`. A document's id is `name`, by default the folder's full path, and then the file's path.

    `include` and `exclude` take patterns in the syntax of .gitignore.
    """

    parallel = True
    unsearched: tuple[str, ...] = ("path", "folder", "extension")

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        name: str | None = None,
        include: str | Iterable[str] = (),
        exclude: str | Iterable[str] = (),
        gitignore: bool = True,
        hidden: bool = False,
        follow_links: bool = False,
        encoding: str = "utf-8",
        max_size: int = MAX_FILE_SIZE,
    ) -> None:
        if not os.fspath(path):
            raise OptionError("the folder's path is empty; the current folder is '.'")
        if type(max_size) is not int or max_size < 1:
            raise OptionError(f"max_size is a whole number of bytes from 1, not {max_size!r}")
        self._root = os.path.realpath(os.path.expanduser(path))  # noqa: PTH111 (Path's version raises on '~draft')
        self.path: Path | None = Path(self._root)
        self.name = printable(name or Path(self._root).as_posix())
        self._include, self._exclude = Patterns.from_option(include), Patterns.from_option(exclude)
        self._gitignore, self._hidden, self._follow_links = gitignore, hidden, follow_links
        self._encoding, self._max_size = codec(encoding), max_size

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
                own.add(path.stat()[1:3])
        options = "" if self._encoding == "utf-8-sig" else self._encoding
        visited, drive = set(), 0
        folders: deque[tuple[str, str, tuple[Patterns, ...]]] = deque([(self._root, "", ())])
        while folders:
            folder, base, rules = folders.pop()
            try:
                if (identity := Path(folder).stat()[1:3]) in visited and identity[0]:
                    continue
                visited.add(identity)
                with os.scandir(folder) as listing:
                    entries = {entry.name: entry for entry in listing}
                if self._gitignore and (ignore := entries.get(".gitignore")) and ignore.is_file():
                    lines = Path(ignore).read_text("utf-8-sig", "surrogateescape").splitlines()
                    rules = (Patterns(lines, base), *rules)
            except OSError as error:
                message = f"{printable(str(error.filename or folder))} cannot be read: {error.strerror}"
                if not base:
                    raise SourceError(message) from None
                yield Failure(printable(base), message, is_prefix=True)
                continue
            drive = drive if base else identity[1]
            suffix = options + _MOUNTED * (identity[1] != drive)
            if not entries and base and identity[1] == drive and any(key.startswith(base) for key in mounted):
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
                    if deciding and _ignored(deciding, relative + "/" * entry.is_dir(), name):
                        continue
                    status = entry.stat()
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
                    and (status.st_ino, status.st_dev) not in own
                    and entry.path not in own_paths
                    and (not self._include or self._include.cover(relative))
                ):
                    # The change time gives away an edit that puts the size and the modification time back.
                    mark = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}{suffix}"
                    files.append((printable(relative), mark, entry.path))


def _ignored(rules: tuple[Patterns, ...], path: str, name: str) -> bool:
    for patterns in rules:
        if (verdict := patterns.verdict(path, name)) is not None:
            return verdict
    return False


def _load(source: str, encoding: str, max_size: int, key: str, path: str) -> Document | None:
    try:
        status = Path(path).stat()
        modified = _EPOCH + timedelta(microseconds=status.st_mtime_ns // 1000)
    except (OSError, OverflowError) as error:
        raise SourceError(f"{printable(path)} cannot be read: {error}") from None
    _outwait_tick(status)
    if (content := extract(path, encoding=encoding, max_size=max_size)) is None:
        return None
    folder, _, name = key.rpartition("/")
    stem, extension = os.path.splitext(name.removesuffix(".gz"))  # noqa: PTH122
    about = {"id": f"{source}/{key}", "path": key, "folder": folder, "name": name, "extension": extension[1:].lower()}
    return about | content | {"title": content.get("title") or stem, "modified": modified}


def _outwait_tick(status: os.stat_result) -> None:
    """File times advance in ticks, of 2 seconds on FAT. Read after the tick, and any later edit has another mark."""
    tick = 0.02 if status.st_ctime_ns % 10**7 or status.st_mtime_ns % 10**9 else 2.0
    for stamp in (status.st_mtime, status.st_ctime):
        if -tick < (age := time.time() - stamp) < tick:
            time.sleep(tick - age)
