"""What the index remembers of a source, which is a mark for each item, and options that change only when given."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import asdict, replace
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from bm25db.document.passages.splitting import Passages, as_passages
from bm25db.errors import OptionError, SourceError
from bm25db.ingest.source import Known, Origin, Source, Target, digest

SPLIT = "\x1e"  # Starts the mark of an item that was split into passages. Eight digits follow.


class Holds(StrEnum):
    """What the index has of an item. Any but the first starts a remark."""

    ALL = ""
    SOME = "\x1c"  # A document that lacks some or all of its text.
    EARLIER = "\x1b"  # The documents of an earlier version, since this one cannot be read.
    NAME = "\x1d"  # A stand-in for a document that cannot be read.
    NO_DOCUMENT = "\x1a"  # The name of a file that is not expected to have text. It has no remark.
    NOTHING = "\x1f"


class Mark(NamedTuple):
    """As it is stored: the source's own mark, after a digest of the passage options, and before a remark."""

    prefix: str
    own: str
    holds: Holds = Holds.ALL
    options: str = ""  # A digest of the options under which the remark was made. Others may give another result.
    remark: str = ""

    def stored(self) -> str:
        return "".join(self)


_PARTS = re.compile(f"({SPLIT}.{{8}}|)([^{''.join(Holds)}]*)(.?)(.{{0,8}})(.*)", re.DOTALL)


def parsed(stored: str) -> Mark:
    parts = _PARTS.match(stored)
    assert parts  # Each part may be empty.
    prefix, own, holds, options, remark = parts.groups()
    return Mark(prefix, own, Holds(holds), options, remark)


class MergedOptions:
    """The options of one sync: those that were given, over the stored ones that are not `reset`."""

    def __init__(
        self,
        target: Target,
        known: Known,
        source: Source,
        marks: Mapping[str, str],
        passages: Passages | int | None,
        reset: str | Iterable[str],
    ) -> None:
        self._target, self._name, given = target, source.name, source.origin
        self._reset = {name.replace("-", "_") for name in ([reset] if isinstance(reset, str) else reset)}
        if unknown := self._reset.difference(names := [*given.options, "passages", "location"]):
            raise OptionError(f"{min(unknown)!r} is no stored option of this source; reset {', '.join(names)}")
        self._stored = stored = known.get(source.name)
        self._refuse_second(stored, given)

        options = dict(given.options)
        if stored and stored.kind == given.kind:
            left_out = [name for name, value in options.items() if value is None and name not in self._reset]
            options |= {name: stored.options.get(name) for name in left_out}
            if options.get("readers") and "readers" not in self._reset:  # Giving one function does not drop the others.
                options["readers"] = sorted({*options["readers"], *(stored.options.get("readers") or ())})
        self.source = source if options == given.options else source.with_options(options)

        former = None
        if "passages" not in self._reset:
            if stored and stored.passages:
                former = Passages(**stored.passages)
            elif not stored and passages is None and any(mark.startswith(SPLIT) for mark in marks.values()):
                raise OptionError(
                    f"release 0.1 split {source.name} into passages, and did not store their size: "
                    "give `passages` (--passages) once more, or undo them with --reset passages"
                )
        self.passages = _merged(passages, former)
        self._origin = replace(given, options=options, passages=asdict(self.passages) if self.passages else None)
        self.digest = digest(ascii(options).encode(), 4)

    def settles(self, *names: str) -> bool:
        """Whether any of these options has a value or is reset."""
        return any(self._origin.options[name] is not None or name in self._reset for name in names)

    def save(self) -> None:
        """Store the options if they changed. Raises SourceError if another source has the name."""

        def checked(current: Origin | None) -> Origin:
            self._refuse_second(current, self._origin)  # Another sync may have taken the name meanwhile.
            return self._origin

        if self._stored != self._origin:
            self._target.remember(self._name, checked)
            self._stored = self._origin

    def _refuse_second(self, first: Origin | None, second: Origin) -> None:
        if first and "location" not in self._reset and _is_another(first, second):
            raise SourceError(
                f"the name {self._name!r} belongs to {first.location!r}, which still exists and whose documents "
                "would be deleted. Give this source another --name or, if it replaces that one, use --reset location"
            )


def _is_another(first: Origin, second: Origin) -> bool:
    """Whether the first source still exists and is a different one from the second."""
    if first.path is None:  # A server or stream has no path to check, so only a change of kind shows a difference.
        return first.location is not None and first.kind != second.kind
    if first.path == second.path or is_gone(first.path):
        return False
    return not (second.path and Path(second.path).exists() and _same_file(first.path, second.path))


def is_gone(path: str) -> bool:
    """An empty folder may be where a drive was mounted."""
    try:
        with os.scandir(path) as entries:
            return next(entries, None) is None
    except OSError as error:
        return isinstance(error, FileNotFoundError)


def _same_file(one: str, other: str) -> bool:
    return Path(one).resolve() == Path(other).resolve() or (Path(one).stat().st_ino != 0 and Path(one).samefile(other))


def _merged(given: Passages | int | None, former: Passages | None) -> Passages | None:
    if given is None:
        return former
    if not (new := as_passages(given)) or not former:
        return new
    keeps_overlap = new.overlap is None and (former.overlap or 0) < new.words
    return Passages(new.words, former.overlap if keeps_overlap else new.overlap, new.key or former.key)


def mark_prefix(passages: Passages | None) -> str:
    """A digest of the passage options. Marks start with it, so that changing the options reindexes every item."""
    return SPLIT + digest(repr(passages).encode(), 4) if passages else ""
