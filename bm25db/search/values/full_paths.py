"""Filters on a synced file's full path. Only the part within its folder is stored, so that the folder can move."""

import json
import os
from pathlib import Path

from bm25db.query.filters import And, Exists, Filter, Like, Not, OneOf, Or, Prefix
from bm25db.store import Reader

KEYS = ("path", "folder")


def as_stored(reader: Reader, condition: OneOf | Prefix | Like) -> Filter | None:
    """The files that pass by their full path. None if the condition has no such path."""
    wholes, starts = ([text.replace(os.sep, "/") for text in texts if Path(text).anchor] for texts in _texts(condition))
    if not (wholes or starts):
        return None
    origins = {name: json.loads(text) for name, text in (reader.resource("sources") or {}).items()}
    id_starts = {name: name.rstrip("/") + "/" for name, origin in origins.items() if origin["kind"] == "folder"}
    found = []
    for name, own in id_starts.items():
        root = Path(origins[name]["path"]).as_posix().rstrip("/") + "/"
        within: list[Filter] = [Exists("path") for start in starts if root.startswith(start)]
        within += [Prefix(condition.key, start[len(root) :]) for start in starts if start.startswith(root)]
        if inner := tuple(whole[len(root) :] for whole in wholes if (whole + "/").startswith(root)):
            within.append(OneOf(condition.key, inner))
        if within:
            nested = [Prefix("id", other) for other in id_starts.values() if other != own and other.startswith(own)]
            found.append(And((Or(tuple(within)), Prefix("id", own), *map(Not, nested))))
    return Or(tuple(found))


def _texts(condition: OneOf | Prefix | Like) -> tuple[list[str], list[str]]:
    """What a path may equal, and what it may start with."""
    if isinstance(condition, OneOf):
        return [value for value in condition.values if isinstance(value, str)], []
    if isinstance(condition, Prefix):
        return [], [condition.prefix]
    whole = condition.text.rstrip("/" + os.sep)
    if condition.how == "words":  # As in dir:/srv/mail, which takes in all that is below it.
        return [whole], [whole + "/"]
    if condition.how == "whole":
        return [whole], []
    return [], [condition.text] if condition.how in ("start", "unfinished words") else []
