"""Reading SQLite's binary JSON (https://sqlite.org/jsonb.html). SQLite itself can do so only since 3.45."""

import json
import re
from typing import Any

_NULL, _TRUE, _FALSE, _INT, _INT5, _FLOAT, _FLOAT5, _TEXT, _TEXTJ, _TEXT5, _TEXTRAW, _ARRAY, _OBJECT = range(13)
_CONSTANTS = {_NULL: None, _TRUE: True, _FALSE: False}
_SIZE_BYTES = {12: 1, 13: 2, 14: 4, 15: 8}

_ESCAPE = re.compile(r'\\(?:x..|\r\n|.)|"', re.DOTALL)
_JSON5_ESCAPES = {'"': '\\"', "\\'": "'", "\\v": "\v", "\\0": "\0"} | {
    f"\\{line_end}": "" for line_end in ("\n", "\r", "\r\n", "\u2028", "\u2029")
}


def decode(data: bytes) -> Any:
    """Raises ValueError unless the bytes are exactly one value."""
    [value] = _values(memoryview(data))
    return value


def _values(data: memoryview) -> list[Any]:
    """Each has a byte with its type and its size, or how many bytes of size follow, and then its content."""
    values = []
    while data:
        size, kind = divmod(data[0], 16)
        start = 1 + _SIZE_BYTES.get(size, 0)
        end = start + (int.from_bytes(data[1:start]) if start > 1 else size)
        if end > len(data):
            raise ValueError("the JSONB is cut short")
        values.append(_value(kind, data[start:end]))
        data = data[end:]
    return values


def _value(kind: int, content: memoryview) -> Any:
    if kind == _ARRAY:
        return _values(content)
    if kind == _OBJECT:
        items = _values(content)
        if all(isinstance(key, str) for key in items[::2]):
            return dict(zip(items[::2], items[1::2], strict=True))
    if kind in _CONSTANTS and not content:
        return _CONSTANTS[kind]
    if kind in (_INT, _INT5):
        return int(bytes(content), 10 if kind == _INT else 16)
    if kind in (_FLOAT, _FLOAT5):
        return float(bytes(content))
    if kind in (_TEXT, _TEXTRAW):
        return str(content, "utf-8")
    if kind in (_TEXTJ, _TEXT5):
        escaped = _ESCAPE.sub(_as_in_json, str(content, "utf-8"))
        return json.loads(f'"{escaped}"', strict=False)
    raise ValueError("this is no JSONB")


def _as_in_json(escape: re.Match[str]) -> str:
    return _JSON5_ESCAPES.get(escape[0], escape[0].replace("\\x", "\\u00"))
