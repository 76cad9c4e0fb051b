"""The keys `author` and `keywords`, from a file's properties."""

import re
from collections.abc import Iterable

from bm25db.document.documents import Document
from bm25db.ingest.formats.reading import unless_placeholder


def property_keys(authors: Iterable[str], keywords: Iterable[str]) -> Document:
    """Without those that are empty. Each text of `keywords` may list several."""
    keys = {"author": ", ".join(_distinct(authors)), "keywords": _distinct(re.split("[,;]", ",".join(keywords)))}
    return {key: value for key, value in keys.items() if value}


def _distinct(texts: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(filter(unless_placeholder, (" ".join(text.split()) for text in texts))))
