"""Titles and text of Markdown, reStructuredText and HTML."""

import re
from functools import cache
from typing import Any

from bm25db.documents import Document, storable
from bm25db.ingest.formats.reading import Reading, decode

_FRONT_MATTER = re.compile(r"(---|\+\+\+)[ \t]*\n(.{0,65536}?)^\1[ \t]*(?:\n|\Z)", re.DOTALL | re.MULTILINE)
_PLAIN_SCALAR = re.compile(r"(?i)true|false|-?(?:0|[1-9]\d*)(?:\.\d+)?")
_FENCED = re.compile(r"^(```|~~~).*?(?:^\1|\Z)", re.DOTALL | re.MULTILINE)
_HEADING = re.compile(r"^#{1,6}[ \t]+(\S.*)|^(\S.*)\n=+[ \t]*$", re.MULTILINE)
_UNDERLINED = re.compile(r"^[ \t]*(\w.*)\n[ \t]*([=*#~^-])\2{2,}[ \t]*$", re.MULTILINE)
_DECORATION = re.compile(r"\[?!\[[^][]*\]\([^()]*\)(?:\]\([^()]*\))?|\*\*|`")  # Badges, bold and code.
_TITLE_WITHIN = 8192
# Keys that a file's document or its passages have already. Front matter keeps its own as `meta_id` and so on.
_TAKEN = {"id", "path", "folder", "name", "extension", "text", "modified", "parent", "start", "end"}


def read(data: bytes, reading: Reading) -> Document:
    text = decode(data, reading)
    keys: Document = {}
    if (block := _FRONT_MATTER.match(text)) and (parsed := _front_matter(block[1], block[2])):
        keys = {f"meta_{key}" if key in _TAKEN else key: value for key, value in parsed.items()}
        text = text[block.end() :]
    heading = _HEADING.search(_FENCED.sub("", text[:_TITLE_WITHIN]))
    title = keys.get("title") or ((heading[1] or heading[2]).strip().rstrip("#").rstrip() if heading else "")
    if heading and heading[0].rstrip().endswith(f"{title}#"):
        title = f"{title}#"  # C#, not a closing mark.
    return keys | {"title": _DECORATION.sub("", str(title)).strip(), "text": text}


def _front_matter(fence: str, block: str) -> Document | None:
    """None for a block that is no plain mapping. It then stays in the text, where its words are still found."""
    import tomllib

    import yaml

    try:
        if (
            fence == "---"
            and "*" in block
            and any(isinstance(event, yaml.AliasEvent) for event in yaml.parse(block, yaml.SafeLoader))
        ):
            return None  # A few lines of aliases can expand to gigabytes.
        keys = yaml.load(block, _loader()) if fence == "---" else tomllib.loads(block)
        keys = {str(key): value for key, value in keys.items()} if isinstance(keys, dict) else None
        storable(keys)
    except (yaml.YAMLError, ValueError, RecursionError):
        return None
    return keys


@cache
def _loader() -> Any:
    """Avoids the guesses of YAML 1.1, which would read `NO` as false, `01234` as octal and `12:30` as 750."""
    import yaml

    class Loader(yaml.SafeLoader):
        def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
            tag = super().resolve(kind, value, implicit)
            is_odd = tag.endswith(("bool", "int", "float")) and not _PLAIN_SCALAR.fullmatch(value)
            return self.DEFAULT_SCALAR_TAG if is_odd else tag

    return Loader
