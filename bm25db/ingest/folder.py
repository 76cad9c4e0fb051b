"""A folder of files as a source."""

import os
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from stat import S_ISDIR, S_ISREG
from typing import Any, Unpack

from bm25db.documents import Document
from bm25db.errors import OptionError, SourceError
from bm25db.ingest.files import identity, outwait_tick
from bm25db.ingest.formats import MAX_FILE_SIZE, Reading, read_file
from bm25db.ingest.gitignore import Rules, ignored, rules_above, rules_of
from bm25db.ingest.options import FolderOptions, checked, to_store
from bm25db.ingest.patterns import Patterns
from bm25db.ingest.source import Failure, Item, Origin, Scan
from bm25db.ingest.text import codec, printable

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MOUNTED = " mounted"  # Added to the mark of a file that is on another drive than the folder.


class Folder:
    """The files under a folder, as a source for `Index.sync`. Each file with text becomes a document.

    The document's id is the source's name, a slash, and the file's path within the folder. Nothing is read before the
    sync. An option that is left out keeps the value that the index has stored, or else has the default given here.

    Args:
        path: The folder.
        name: The source's name; by default the folder's full path. Name a folder that may move, and its ids stay.
        include: Read only files that match one of these patterns, which have the syntax of .gitignore.
        exclude: Leave out files and folders that match one of these patterns.
        gitignore: Leave out what git ignores; True by default.
        hidden: Read files and folders whose names start with a dot; False by default.
        follow_links: Follow symbolic links; False by default.
        encoding: The encoding of text files; by default each file's own is detected.
        max_size: A file of more bytes than this is reported as a failure; 64 MB by default.

    Raises:
        OptionError: The path is empty, or an option is unknown or has a wrong value.
    """

    parallel = True
    unsearched: tuple[str, ...] = ("path", "folder", "extension", "outline")

    def __init__(self, path: str | os.PathLike[str], **options: Unpack[FolderOptions]) -> None:
        if not os.fspath(path):
            raise OptionError("the folder's path is empty; the current folder is '.'")
        given = checked(options, "Folder", FolderOptions)
        self._root = os.path.realpath(os.path.expanduser(path))  # noqa: PTH111 (Path.expanduser raises on '~draft')
        self.path: Path | None = Path(self._root)
        self.name = printable(given.get("name") or Path(self._root).as_posix())
        include, exclude = _listed(given.get("include")), _listed(given.get("exclude"))
        self._include, self._exclude = Patterns.from_option(include), Patterns.from_option(exclude)
        self._gitignore = given.get("gitignore", True)
        self._hidden, self._follow_links = given.get("hidden", False), given.get("follow_links", False)
        encoding = given.get("encoding")
        self._reading = Reading(None if encoding is None else codec(encoding), given.get("max_size", MAX_FILE_SIZE))
        stored = to_store(given | {"include": include, "exclude": exclude}, FolderOptions)
        self.origin = Origin("folder", self._root, self._root, stored)

    def with_options(self, options: Mapping[str, Any]) -> "Folder":
        """A new `Folder` with this path and name, and with `options` in place of the other options."""
        return Folder(self._root, name=self.name, **options)

    def scan(self, marks: Mapping[str, str], avoid: Sequence[Path]) -> Scan:
        """Yield an `Item` for each file but those in `avoid`, and a `Failure` for each entry that cannot be listed.

        `marks`, those of the last sync, tell an unmounted drive from an emptied folder. Raises SourceError if the
        folder itself cannot be read.
        """
        files: list[tuple[str, str, str]] = []
        yield from self._walk(files, avoid, [key for key, mark in marks.items() if _MOUNTED in mark])
        load = partial(_load, self.name.rstrip("/"), self._reading)
        for number, (key, mark, path) in enumerate(files, 1):
            yield Item(key, mark, partial(load, key, path), number / len(files))

    def _walk(self, files: list[tuple[str, str, str]], avoid: Sequence[Path], mounted: list[str]) -> Iterator[Failure]:
        """Fill `files` with keys, marks and paths. Paths stay strings here: a Path costs more than a `stat`."""
        own_paths = {os.path.realpath(path) for path in avoid}  # A journal may be created during the walk.
        own = set()
        for path in avoid:
            with suppress(OSError):
                own.add(identity(path.stat()))
        own.discard(None)
        options = self._reading.encoding or ""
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
                    # The change time reveals an edit that keeps the size and restores the modification time.
                    mark = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}{suffix}"
                    files.append((printable(relative), mark, entry.path))


def _listed(patterns: str | Iterable[str] | None) -> list[str] | None:
    if patterns is None:
        return None
    return [patterns] if isinstance(patterns, str) else list(patterns)


def _load(source: str, reading: Reading, key: str, path: str) -> Document | None:
    try:
        status = Path(path).stat()
        modified = _EPOCH + timedelta(microseconds=status.st_mtime_ns // 1000)
    except (OSError, OverflowError) as error:
        raise SourceError(f"{printable(path)} cannot be read: {error}") from None
    outwait_tick(status)
    if not isinstance(content := read_file(path, reading), dict):
        return None
    folder, _, name = key.rpartition("/")
    stem, extension = os.path.splitext(name.removesuffix(".gz"))  # noqa: PTH122
    about = {"id": f"{source}/{key}", "path": key, "folder": folder, "name": name, "extension": extension[1:].lower()}
    return about | content | {"title": content.get("title") or stem, "modified": modified}
