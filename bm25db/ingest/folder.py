"""A folder of files as a source."""

import os
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from stat import S_ISDIR, S_ISREG
from typing import Any, NoReturn, Unpack

from bm25db.errors import OptionError, SourceError
from bm25db.ingest.file_documents import UNSEARCHED, File, load
from bm25db.ingest.files import identity
from bm25db.ingest.formats import MAX_FILE_SIZE, Content, Reading, read_file, suffix_of, version_of
from bm25db.ingest.gitignore import Rules, ignored, rules_above, rules_of
from bm25db.ingest.mailboxes import Mboxes, is_maildir, is_no_mail, maildir_key, may_be_mbox
from bm25db.ingest.options import FolderOptions, checked, to_store
from bm25db.ingest.patterns import Patterns
from bm25db.ingest.source import Failure, Item, Origin, Scan, digest
from bm25db.ingest.text import codec, printable

_MOUNTED = " mounted"  # Added to the mark of a file that is on another drive than the folder.


class Folder:
    """The files under a folder, as a source for `Index.sync`. Each file or message becomes a document.

    The document's id is the source's name, a slash, and the file's path within the folder. Nothing is read before the
    sync. An option that is left out keeps the value that the index has stored, or else has the default given here.

    Args:
        path: The folder.
        name: The source's name; by default the folder's full path. It stays when the folder moves.
        include: Read only files that match one of these patterns, which have the syntax of .gitignore.
        exclude: Leave out files and folders that match one of these patterns.
        gitignore: Leave out what git ignores; True by default.
        hidden: Read files and folders whose names start with a dot; False by default.
        follow_links: Follow symbolic links; False by default.
        encoding: The encoding of text files; by default each file's own is detected.
        readers: Functions by ending, as in `{".ext": read}`, from a file's bytes to a document's keys.
        max_size: A file of more bytes than this is reported as a failure; 64 MB by default.

    Raises:
        OptionError: The path is empty, or an option is unknown or has a wrong value.
    """

    unsearched: tuple[str, ...] = UNSEARCHED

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
        encoding, readers = given.get("encoding"), _readers(given.get("readers", {}))
        self._reading = Reading(
            None if encoding is None else codec(encoding), given.get("max_size", MAX_FILE_SIZE), readers
        )
        self._awaited: frozenset[str] = frozenset()  # Endings for which an earlier sync had a reader, and this has not.
        # Another process can import only a function at the top of its module.
        self.parallel = all("<" not in getattr(reader, "__qualname__", "<") for reader in readers.values())
        stored = to_store(
            given | {"include": include, "exclude": exclude, "readers": sorted(readers) or None}, FolderOptions
        )
        self.origin = Origin("folder", self._root, self._root, stored)

    def with_options(self, options: Mapping[str, Any]) -> "Folder":
        """A new `Folder` with this path and name, and with `options` in place of the other options."""
        # Of readers, only the endings are stored.
        folder = Folder(self._root, name=self.name, **{**options, "readers": self._reading.readers})
        folder._awaited = frozenset(options.get("readers") or ()).difference(self._reading.readers)
        return folder

    def scan(self, marks: Mapping[str, str], avoid: Sequence[Path]) -> Scan:
        """Yield an `Item` for each file but those in `avoid`, and a `Failure` for each entry that cannot be listed.

        `marks`, those of the last sync, tell an unmounted drive from an emptied folder. Raises SourceError if the
        folder itself cannot be read.
        """
        files: list[tuple[str, str, str]] = []
        maildirs: set[str] = set()
        for failure in self._walk(files, maildirs, avoid, [key for key, mark in marks.items() if _MOUNTED in mark]):
            yield failure
            # Messages are known by where they will be once they are read.
            as_read = maildir_key(failure.key, maildirs) or re.sub(r"(^|/)new/$", r"\1cur/", failure.key)
            if as_read != failure.key and any(known.startswith(as_read) for known in marks):
                yield replace(failure, key=as_read)
        reading, source = self._reading, self.name.rstrip("/")
        mboxes, mail_version = Mboxes(marks, reading), version_of(".eml", reading)
        for number, (path, status, location) in enumerate(files, 1):
            fraction, suffix = number / len(files), suffix_of(path)
            if key := maildir_key(path, maildirs):
                file = File(f"{source}/{key}", path, location, is_in_maildir=True)
                mark = f"{status} {mail_version} {digest(path.encode(), 4)}"
                yield Item(key, mark, partial(load, file, partial(read_file, location, reading, ".eml")), fraction)
                continue
            file, is_own = File(f"{source}/{path}", path, location), suffix in reading.readers
            if suffix in self._awaited:
                # What the absent reader made of the file stays, and a changed file waits for it.
                stored = marks.get(path, "")
                mark = stored if stored.startswith(f"{status} ") else f"{status} waiting"
                yield Item(path, mark, partial(load, file, partial(_without_reader, file)), fraction)
                continue
            mark, is_mbox = f"{status} {version_of(path, reading)}", False
            if may_be_mbox(path) and not is_own:
                for item in mboxes.items(file, mark, fraction):
                    is_mbox = True
                    yield item
            if not is_mbox:
                yield Item(path, mark, partial(load, file, partial(read_file, location, reading), is_own), fraction)

    def _walk(
        self, files: list[tuple[str, str, str]], maildirs: set[str], avoid: Sequence[Path], mounted: list[str]
    ) -> Iterator[Failure]:
        """Fill `maildirs`, and `files` with keys, marks and paths: as strings, since a Path is slow."""
        own_paths = {os.path.realpath(path) for path in avoid}  # A journal may be created during the walk.
        own = set()
        for path in avoid:
            with suppress(OSError):
                own.add(identity(path.stat()))
        own.discard(None)
        options = f" {self._reading.encoding}" if self._reading.encoding else ""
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
            if in_maildir := is_maildir(entries):
                maildirs.add(printable(base))
            for name in sorted(entries):
                entry, relative = entries[name], base + name
                if name == ".git" or (in_maildir and is_no_mail(name)):
                    continue
                # A Maildir's own folders have names such as .Sent.
                if name[0] == "." and not self._hidden and not (in_maildir and Path(entry.path, "cur").is_dir()):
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


def _readers(given: Any) -> dict[str, Callable[[bytes], Content]]:
    if not isinstance(given, Mapping) or not all(
        isinstance(suffix, str) and re.fullmatch(r"\.?[^./\\*]+", suffix) and callable(function)
        for suffix, function in given.items()
    ):
        raise OptionError(f"readers maps endings to functions, as in {{'.ext': read}}, not {given!r:.80}")
    return {"." + suffix.lstrip(".").lower(): function for suffix, function in given.items()}


def _without_reader(file: File) -> NoReturn:
    raise SourceError(f"{printable(file.location)}: it waits for a sync that is given its reader (readers=)")
