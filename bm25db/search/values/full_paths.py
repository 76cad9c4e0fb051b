"""Filters on a synced file's full path. Only the part within its folder is stored, so that the folder can move."""

import json
import os
from collections.abc import Iterator
from pathlib import Path

from bm25db.query.filters import And, Exists, Filter, Like, Not, OneOf, Or, Prefix
from bm25db.store import Reader

KEYS = ("path", "folder")


def as_stored(reader: Reader, condition: OneOf | Prefix | Like) -> Filter:
    """The files that pass by their full path."""
    origins = {name: json.loads(text) for name, text in (reader.resource("sources") or {}).items()}
    id_starts = {name: name.rstrip("/") + "/" for name, origin in origins.items() if origin["kind"] == "folder"}
    found = []
    for name, start in id_starts.items():
        if within := tuple(_within(Path(origins[name]["path"]).as_posix().rstrip("/") + "/", condition)):
            nested = [Prefix("id", other) for other in id_starts.values() if other != start and other.startswith(start)]
            found.append(And((Or(within), Prefix("id", start), *map(Not, nested))))
    return Or(tuple(found))


def _within(root: str, condition: OneOf | Prefix | Like) -> Iterator[Filter]:
    wholes, starts = [], []
    if isinstance(condition, OneOf):
        wholes = [value for value in condition.values if isinstance(value, str)]
    elif isinstance(condition, Prefix):
        starts = [condition.prefix]
    elif condition.how in ("whole", "words"):  # As in dir:=/srv/mail, or in dir:/srv/mail for all that is below it too.
        wholes = [condition.text.rstrip("/" + os.sep)]
        starts = [wholes[0] + "/"] if condition.how == "words" else []
    elif condition.how in ("start", "unfinished words"):
        starts = [condition.text]
    wholes, starts = ([text.replace(os.sep, "/") for text in texts] for texts in (wholes, starts))
    if inner := tuple(whole[len(root) :] for whole in wholes if (whole + "/").startswith(root)):
        yield OneOf(condition.key, inner)
    for start in filter(None, starts):
        if root.startswith(start):
            yield Exists("path")
        elif start.startswith(root):
            yield Prefix(condition.key, start.removeprefix(root))
