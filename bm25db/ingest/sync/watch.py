"""Sync again whenever a source changes."""

from collections.abc import Generator, Iterator, Mapping
from contextlib import closing, suppress
from pathlib import Path
from threading import Event
from time import monotonic
from typing import Any, Unpack

from bm25db.errors import BusyError, OptionError, SourceError, needs_extra
from bm25db.ingest.options import RepeatOptions
from bm25db.ingest.source import Failure, Source, Target
from bm25db.ingest.summary import Summary, SyncProgress
from bm25db.ingest.sync.engine import sync
from bm25db.ingest.sync.sources import resolve


def watch_source(target: Target, given: Any, options: Mapping[str, Any]) -> Generator[Summary, None, None]:
    if isinstance(given, Iterator):
        raise OptionError("an iterator can be read only once, so it cannot be watched")
    source, rest = resolve(given, options, RepeatOptions)
    return _watch(target, source, **rest)


def _watch(target: Target, source: Source, **options: Unpack[RepeatOptions]) -> Generator[Summary, None, None]:
    """Sync now, after each change on disk, and every `interval` seconds, until `stop` is set.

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
    with closing(_when_due(source.path, target.files(), stop, interval)) as due:
        for _ in due:
            try:
                summary = sync(target, source, progress=report, **rest)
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


def _when_due(path: Path | None, own: list[Path], stop: Event, interval: float) -> Generator[None, None, None]:
    """Yields whenever a sync is due. The first waits until the watcher is listening, so that no change is missed."""
    while not stop.is_set():
        if path and path.exists():
            with suppress(FileNotFoundError):
                yield from _changes(path, {str(file.resolve()) for file in own}, stop, interval)
        else:
            yield
            stop.wait(min(interval, 1) if path else interval)


def _changes(path: Path, own: set[str], stop: Event, interval: float) -> Generator[None, None, None]:
    """Yields after each change. Ends if the folder is replaced or unmounted, since its watcher then gets no events."""
    with needs_extra("watch", "Watching files"):
        import watchfiles

    # Editors save by renaming, so a file is watched through its folder.
    folder = path if path.is_dir() else path.parent
    identity, due = folder.stat()[1:3], 0.0
    try:
        for changes in watchfiles.watch(
            folder,
            watch_filter=lambda _, name: name not in own if folder == path else name == str(path),
            recursive=folder == path,
            stop_event=stop,
            rust_timeout=200,
            yield_on_timeout=True,
            ignore_permission_denied=True,
        ):
            if folder.stat()[1:3] != identity or any(
                name == str(folder) and kind.name == "deleted" for kind, name in changes
            ):
                return
            if changes or monotonic() >= due:
                yield
                due = monotonic() + interval
    except FileNotFoundError:
        raise
    except (OSError, RuntimeError) as error:
        if due:  # The watcher had started, so one event broke it, such as a name that is not UTF-8. It is restarted.
            return
        raise SourceError(f"{path} cannot be watched: {error}; set WATCHFILES_FORCE_POLLING=1 to poll it") from None
