"""The keys at the top of a Markdown file, in YAML or TOML."""

import re
import tomllib
from typing import Any

import yaml

from bm25db.document import outline
from bm25db.document.documents import Document, storable
from bm25db.ingest.formats.reading import FILE_KEYS

_BLOCK = re.compile(r"\s*+(---|\+\+\+)[ \t]*\n(.{0,65536}?)^(?:\1|\.\.\.)[ \t]*(?:\n|\Z)", re.DOTALL | re.MULTILINE)
# A key and its value, with the lines in which that goes on.
_ENTRY = re.compile(r"^(\w[\w .-]*+):(?=\s)(.*(?:\n++[ \]}-].*)*)", re.MULTILINE)
_HASHTAG = re.compile(r"^( *- +)#(?=\w)", re.MULTILINE)  # An item of a list, which YAML would take for a comment.
_PLAIN_SCALAR = re.compile(r"(?i)true|false|-?(?:0|[1-9]\d*)(?:\.\d*[1-9]|\.0)?")
_LISTS = {"tags", "keywords", "categories", "aliases"}
_TAKEN = {*FILE_KEYS, "text", "not_read", outline.KEY}


def split(text: str) -> tuple[Document, int]:
    """The keys, and the offset of the rest. A block that is no plain mapping is left to be found as text."""
    if not (block := _BLOCK.match(text)) or not (parsed := _parsed(block[1], block[2])):
        return {}, 0
    keys: Document = {}
    for key, value in parsed.items():
        key = key.lower() if key.lower() in (*_LISTS, "title") and key.lower() not in parsed else key
        if key in _LISTS and isinstance(value, str) and re.search(r",|^#", value):
            value = [item.strip() for item in re.split(r",|(?<!\S)#", value) if item.strip()]
        keys[f"meta_{key}" if key in _TAKEN else key] = value
    return keys, block.end()


def _parsed(fence: str, block: str) -> Document | None:
    try:
        keys = _yaml(_ENTRY.sub(_as_meant, block.expandtabs(2))) if fence == "---" else tomllib.loads(block)
        keys = {str(key): value for key, value in keys.items()} if isinstance(keys, dict) else None
        storable(keys)
    except (yaml.YAMLError, ValueError, RecursionError):
        return None
    return keys


def _as_meant(entry: re.Match[str]) -> str:
    """Quote a value that is no YAML, as in `title: Trip: day one`, or that YAML would cut, as in `title: Issue #4`."""
    key, value = entry[1], entry[2].strip()
    typed = _HASHTAG.sub(r"\1", entry[0]) if key.lower() in _LISTS else entry[0]
    try:
        is_cut = "\n" not in entry[2] and not value.startswith(tuple("\"'[{")) and re.search(r"(?<!\S)#\w", value)
        is_text = is_cut or not _yaml(typed)
    except (yaml.YAMLError, ValueError):
        is_text = True
    quoted = " ".join(map(str.strip, value.split("\n"))).replace("'", "''")
    return f"{key}: '{quoted}'" if is_text or value.startswith(("[[", "{{")) else typed


def _yaml(block: str) -> Any:
    if "*" in block and any(isinstance(event, yaml.AliasEvent) for event in yaml.parse(block, yaml.SafeLoader)):
        return None  # A few lines of aliases can expand to gigabytes.
    return yaml.load(block, _Loader)


class _Loader(yaml.SafeLoader):
    """Avoids the guesses of YAML 1.1, which would read `NO` as false, `01234` as octal and `12:30` as 750."""

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        tag = super().resolve(kind, value, implicit)
        is_odd = tag.endswith(("bool", "int", "float")) and not _PLAIN_SCALAR.fullmatch(value)
        return self.DEFAULT_SCALAR_TAG if is_odd else tag
