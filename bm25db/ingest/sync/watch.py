"""Sync again whenever a source changes."""

import os
import sys
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from threading import Event
from time import monotonic
from typing import Any, Unpack, cast

from bm25db.document.checks import checked
from bm25db.errors import BusyError, OptionError, SourceError, needs_extra
from bm25db.ingest.folder.crawl import Folder
from bm25db.ingest.options import RepeatOptions
from bm25db.ingest.source import Failure, Source, Target
from bm25db.ingest.summary import Summary, SyncProgress
from bm25db.ingest.sync.engine import sync
from bm25db.ingest.sync.identity import identified
from bm25db.ingest.sync.sources import resolve, stored_source, sync_all
from bm25db.ingest.sync.stored import MergedOptions
from bm25db.ingest.text import printable


def watch_source(target: Target, given: Any, options: Mapping[str, Any]) -> Generator[Summary, None, None]:
    if isinstance(given, Iterator):
        raise OptionError("an iterator can be read only once, so it cannot be watched")
    if given is None:
        if not target.sources():
            raise OptionError("the index has no stored source to watch, so name one")
        return _watch(target, None, **checked(options, "watch of all sources", RepeatOptions))
    source, rest = resolve(given, options, RepeatOptions)
    return _watch(target, source, **rest)


def _watch(target: Target, source: Source | None, **options: Unpack[RepeatOptions]) -> Generator[Summary, None, None]:
    """Sync now, after each change on disk, and every `interval` seconds, until `stop` is set. No source means all.

    Yields the first summary, and then each one with changes, new notes or other failures than the last.
    Only the first sync raises for a missing source or a busy index; later ones report it as a failure.
    """
    stop, interval = options.pop("stop", None) or Event(), options.pop("interval", 60)
    if interval is None or not interval > 0:
        raise OptionError(f"interval is a number of seconds above 0, not {interval!r}")
    progress = options.pop("progress", None)
    rest: dict[str, Any] = dict(options)

    def report(step: SyncProgress) -> bool:
        return not stop.is_set() and (progress is None or progress(step) is not False)

    last: Summary | None = None
    places = partial(_places, target, source, options.get("reset") or ())
    run = partial(sync, target, source) if source else partial(sync_all, target)
    with closing(_when_due(places, target.files(), stop, interval)) as due:
        for _ in due:
            try:
                summary = run(progress=report, **rest)
            except (SourceError, BusyError) as error:
                if last is None:
                    raise
                summary = Summary(failures=(Failure("", str(error), is_prefix=True),))
            has_news = summary.added or summary.changed or summary.removed or any(note.is_new for note in summary.notes)
            if last is None or has_news or summary.failures != last.failures:
                yield summary
            if summary.cancelled:
                return
            last = summary


def _places(target: Target, source: Source | None, reset: str | Iterable[str]) -> dict[str, bool]:
    """The files and folders whose changes matter, each with whether it is a folder that a sync enters."""
    places: dict[str, bool] = {}
    known = target.sources()
    for name, origin in ({source.name: source.origin} if source else known).items():
        if source and source.path:
            places[str(source.path)] = False
        elif origin and origin.path:
            places[origin.path] = False
        with suppress(SourceError, OptionError):  # The sync reports these.
            if origin and origin.kind == "folder" and isinstance(one := source or stored_source(name, origin), Folder):
                merged = MergedOptions(target, known, identified(target, known, one)[0], {}, None, reset)
                places |= dict.fromkeys(cast(Folder, merged.source)._folders(), True)
    return places


def _when_due(
    places: Callable[[], dict[str, bool]], own: list[Path], stop: Event, interval: float
) -> Generator[None, None, None]:
    """Yields whenever a sync is due. The first waits until the watcher is listening, so that no change is missed."""
    while not stop.is_set():
        with suppress(FileNotFoundError):
            yield from _changes(places, {str(file.resolve()) for file in own}, stop, interval)


def _identities(paths: Iterable[str]) -> dict[str, tuple[int, ...]]:
    """Of those that exist. A folder that is replaced or unmounted gets another, and its watcher no more events."""
    return {path: Path(path).stat()[1:3] for path in paths if os.path.exists(path)}  # noqa: PTH110 (it never raises)


def _changes(
    places: Callable[[], dict[str, bool]], own: set[str], stop: Event, interval: float
) -> Generator[None, None, None]:
    """Yields after each change. Ends when other folders have to be watched."""
    watched = places()
    # Editors save by renaming, so a file is watched through its folder.
    folders = {path if is_entered else str(Path(path).parent) for path, is_entered in watched.items()}
    tops = [folder for folder in folders if (above := str(Path(folder).parent)) == folder or not watched.get(above)]
    identities, due = _identities(tops), 0.0
    if not identities:
        yield
        stop.wait(min(interval, 1) if watched else interval)
        return
    with needs_extra("watch", "Watching files"):
        import watchfiles

    def matters(_: object, name: str) -> bool:
        return name not in own and (name in watched or watched.get(str(Path(name).parent), False))

    # Linux needs one of a user's limited watches for each folder. Other systems watch a whole tree at no cost.
    is_recursive = sys.platform != "linux" and any(watched.values())
    try:
        for changes in watchfiles.watch(
            # A name that is not UTF-8 cannot be watched, so only the interval covers it.
            *(folder for folder in _identities(tops if is_recursive else folders) if printable(folder) == folder),
            watch_filter=matters,
            recursive=is_recursive,
            stop_event=stop,
            rust_timeout=200,
            yield_on_timeout=True,
            ignore_permission_denied=True,
        ):
            if _identities(tops) != identities or any(
                name in folders and kind.name == "deleted" for kind, name in changes
            ):
                return
            if not (changes or monotonic() >= due):
                continue
            # Syncs do not say which folders they entered, so these are listed again when they may be others.
            if (not changes or any(_may_move_folders(Path(name)) for _, name in changes)) and places() != watched:
                return
            yield
            due = monotonic() + interval
    except FileNotFoundError:
        raise
    except (OSError, RuntimeError) as error:
        if due:  # The watcher had started, so one event broke it, such as a name that is not UTF-8. It is restarted.
            return
        raise SourceError(
            f"{min(tops)} cannot be watched: {error}; set WATCHFILES_FORCE_POLLING=1 to poll it"
        ) from None


def _may_move_folders(changed: Path) -> bool:
    return changed.name == ".gitignore" or os.path.isdir(changed)  # noqa: PTH112 (it never raises)
