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
from typing import Any, NamedTuple, NoReturn, Unpack

from bm25db.document.checks import checked
from bm25db.errors import OptionError, SourceError
from bm25db.ingest.files import identity
from bm25db.ingest.folder import entries
from bm25db.ingest.folder.file_documents import UNSEARCHED, File, load, online_only
from bm25db.ingest.folder.gitignore import Ignored
from bm25db.ingest.folder.mailboxes import Mboxes, is_maildir, is_no_mail, is_trashed, maildir_key
from bm25db.ingest.folder.members import MemberRules
from bm25db.ingest.folder.patterns import Patterns
from bm25db.ingest.formats import is_archive, is_opened, read_file, suffix_of, version_of
from bm25db.ingest.formats.reading import MAX_FILE_SIZE, Content, Reading
from bm25db.ingest.options import FolderOptions, to_store
from bm25db.ingest.source import Failure, Item, Origin, Scan, digest
from bm25db.ingest.text import codec, printable

_MOUNTED = " mounted"  # Added to the mark of a file that is on another drive than the folder.
_NAME_ONLY = " online-only"  # Ends the mark of a file that has never been read, since it is in a cloud drive.


class _Found(NamedTuple):
    """A file of the walk. Its paths are strings, since a Path is slow."""

    path: str
    status: str  # The start of its mark.
    location: str
    is_online_only: bool
    ignored: Ignored


class Folder:
    """The files under a folder, as a source for `Index.sync`. Each file or message becomes a document.

    The document's id is the source's name, a slash, and the file's path within the folder. Nothing is read before the
    sync. An option that is left out keeps the value that the index has stored, or else has the default given here.

    Args:
        path: The folder.
        name: The source's name; by default the folder's full path. It stays when the folder moves.
        include: Read only files that match one of these patterns, which have the syntax of .gitignore and
            match in any case.
        exclude: Leave out files and folders that match one of these patterns.
        gitignore: Leave out what git ignores; True by default.
        hidden: Read hidden files and folders, such as those whose names start with a dot; False by default.
        follow_links: Follow symbolic links and junctions; False by default.
        encoding: The encoding of text files; by default each file's own is detected.
        readers: Functions by ending, as in `{".ext": read}`, from a file's bytes to a document's keys.
        max_size: A file of more bytes than this is reported as a failure; 64 MB by default.
        ocr: Read pictures and scanned PDF pages with the program Tesseract, in languages such as "eng" or "eng+deu".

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
            None if encoding is None else codec(encoding),
            given.get("max_size", MAX_FILE_SIZE),
            readers,
            given.get("ocr"),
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
        if self._reading.ocr:
            from bm25db.ingest.formats import ocr

            ocr.check(self._reading.ocr)
        files: list[_Found] = []
        maildirs: set[str] = set()
        for failure in self._walk(files, maildirs, avoid, [key for key, mark in marks.items() if _MOUNTED in mark]):
            yield failure
            # Messages are known by where they will be once they are read.
            as_read = maildir_key(failure.key, maildirs) or re.sub(r"(^|/)new/$", r"\1cur/", failure.key)
            if as_read != failure.key and any(known.startswith(as_read) for known in marks):
                yield replace(failure, key=as_read)
        reading, source = self._reading, self.name.rstrip("/")
        mboxes, mail_version = Mboxes(marks, reading), version_of(".eml", reading)
        versions: dict[tuple[str, bool], str] = {}
        for number, (path, status, location, is_online, ignored) in enumerate(files, 1):
            mail_key = maildir_key(path, maildirs)
            if mail_key and is_trashed(path):
                continue
            key, fraction, suffix = mail_key or path, number / len(files), suffix_of(path)
            file = File(f"{source}/{key}", path, location, is_in_maildir=bool(mail_key))
            if is_online:
                yield from () if mail_key else mboxes.kept(key, fraction)
                yield _not_downloaded(key, file, status, marks.get(key), fraction)
            elif mail_key:
                mark = f"{status} {mail_version} {digest(path.encode(), 4)}"
                yield Item(key, mark, partial(load, file, partial(read_file, location, reading, ".eml")), fraction)
            elif suffix in self._awaited:
                # What the absent reader made of the file stays, and a changed file waits for it.
                mark = marks[key] if marks.get(key, "").startswith(f"{status} ") else f"{status} waiting"
                yield Item(key, mark, partial(load, file, partial(_without_reader, file)), fraction)
            elif is_archive(path) and suffix not in reading.readers:
                rules = MemberRules(path, self._hidden, self._gitignore, self._include, self._exclude, ignored)
                read = partial(read_file, location, replace(reading, member_rules=rules))
                yield Item(
                    key, f"{status} {version_of(path, reading)} {rules.version()}", partial(load, file, read), fraction
                )
            else:
                if (kind := (suffix, is_opened(path))) not in versions:
                    versions[kind] = version_of(path, reading)
                mark, is_own = f"{status} {versions[kind]}", suffix in reading.readers
                is_mbox = is_opened(path) and not is_own and (yield from mboxes.items(file, mark, fraction))
                if not is_mbox:
                    yield Item(key, mark, partial(load, file, partial(read_file, location, reading), is_own), fraction)

    def _folders(self) -> list[str]:
        """The full paths of the folders that a scan enters."""
        entered: list[str] = []
        list(self._walk([], set(), (), [], entered.append))
        return entered

    def _walk(
        self,
        files: list[_Found],
        maildirs: set[str],
        avoid: Sequence[Path],
        mounted: list[str],
        on_folder: Callable[[str], None] = lambda _: None,
    ) -> Iterator[Failure]:
        """Fill `maildirs`, and `files` with those that the options take."""
        own_paths = {os.path.realpath(path) for path in avoid}  # A journal may be created during the walk.
        own = set()
        for path in avoid:
            with suppress(OSError):
                own.add(identity(path.stat()))
        own.discard(None)
        options = f" {self._reading.encoding}" if self._reading.encoding else ""
        visited, drive = set(), 0
        folders: deque[tuple[str, str, Ignored]] = deque([(self._root, "", Ignored())])
        while folders:
            folder, base, ignored = folders.pop()
            try:
                status = Path(folder).stat()
                if (known_as := identity(status) or os.path.realpath(folder)) in visited:
                    continue
                visited.add(known_as)
                with os.scandir(folder) as listing:
                    listed = {entry.name: entry for entry in listing}
                if self._gitignore:
                    ignored = (ignored if base else Ignored.above(Path(folder))).with_own(Path(folder), listed)
            except OSError as error:
                message = f"{printable(str(error.filename or folder))} cannot be read: {error.strerror}"
                if not base:
                    raise SourceError(message) from None
                yield Failure(printable(base), message, is_prefix=True)
                continue
            on_folder(folder)
            drive = drive if base else status.st_dev
            suffix = options + _MOUNTED * (status.st_dev != drive)
            if not listed and base and status.st_dev == drive and any(key.startswith(base) for key in mounted):
                remedy = "mount it again, or remove or exclude the folder to drop its documents"
                yield Failure(printable(base), f"the drive at {printable(folder)} is missing; {remedy}", is_prefix=True)
            if in_maildir := is_maildir(listed):
                maildirs.add(printable(base))
            for _, entry in sorted(listed.items()):
                name = entry.name if entries.real_name(entry.name) in listed else entries.real_name(entry.name)
                relative, is_stub = base + name, name != entry.name
                if name == ".git" or entries.is_recycle_bin(name, listed) or (in_maildir and is_no_mail(name)):
                    continue
                # A Maildir's own folders have names such as .Sent.
                may_be_hidden = self._hidden or (in_maildir and os.path.isdir(f"{entry.path}/cur"))  # noqa: PTH112
                if name[0] == "." and not may_be_hidden:
                    continue
                try:
                    if (is_linked := entries.is_link(entry)) and not self._follow_links:
                        continue
                    slash = "/" * entry.is_dir()
                    # An `exclude` that starts with ! takes back even what git ignores.
                    is_excluded = self._exclude.verdict(relative + slash) if self._exclude else None
                    if is_excluded or (is_excluded is None and ignored.holds(name + slash)):
                        continue
                    status = os.stat(entry.path)  # noqa: PTH116 (on Windows the entry's own is stale and has no inode)
                except OSError as error:
                    # A file that just vanished is gone, but a link may lead to a drive that is only unplugged.
                    if not isinstance(error, FileNotFoundError) or os.path.lexists(entry) or not Path(folder).exists():
                        message = f"{printable(entry.path)} cannot be read: {error.strerror}"
                        yield Failure(printable(relative), message, is_prefix=True)
                    continue
                if entries.is_marked_hidden(status) and not (may_be_hidden or is_stub):
                    continue
                if S_ISDIR(status.st_mode):
                    inner = ignored.inside(name, is_taken_back=is_excluded is False)
                    # Links come last, so that a folder reached both ways keeps its real path.
                    (folders.appendleft if is_linked else folders.append)((entry.path, relative + "/", inner))
                elif (
                    S_ISREG(status.st_mode)
                    and identity(status) not in own
                    and entry.path not in own_paths
                    and (not self._include or self._include.cover(relative))
                ):
                    is_online = is_stub or entries.is_online_only(status)
                    # The change time reveals an edit that keeps the size and restores the modification time.
                    changed = 0 if is_online else entries.change_time(entry.path, status)
                    mark = f"{status.st_size} {status.st_mtime_ns} {changed}{suffix}"
                    files.append(_Found(printable(relative), mark, entry.path, is_online, ignored))


def _not_downloaded(key: str, file: File, status: str, stored: str | None, fraction: float) -> Item:
    """An online-only file keeps what the index has of it. One that was never read is found by its name."""
    if stored is None or stored.endswith(_NAME_ONLY):
        return Item(key, status + _NAME_ONLY, partial(online_only, file, is_outdated=False), fraction)
    # Freeing its space leaves its size and modification time. A stub has its own, which tell nothing.
    is_outdated = stored and stored.split()[:2] != status.split()[:2] and not file.location.endswith(".icloud")
    mark = f"{status} outdated" if is_outdated else stored
    return Item(key, mark, partial(online_only, file, is_outdated=True), fraction)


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
