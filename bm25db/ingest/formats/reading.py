"""What every reader is given, and the limit and decoding that all of them share."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

from bm25db.document.documents import Document
from bm25db.errors import SourceError
from bm25db.ingest.files import SQLITE_HEADER
from bm25db.ingest.text import decoded, detected

MAX_FILE_SIZE = 64 << 20

Content: TypeAlias = Document | list[Document] | None


@dataclass(frozen=True)
class Reading:
    """The options by which files are read. It is sent to worker processes."""

    encoding: str | None = None  # A codec's name, in place of detection.
    max_size: int = MAX_FILE_SIZE
    readers: Mapping[str, Callable[[bytes], Content]] = field(default_factory=dict)  # By suffix, such as ".ext".
    depth: int = 0  # How many messages the file is attached within.

    def check_size(self, size: int, state: str = " when unpacked") -> None:
        if size > self.max_size:
            raise SourceError(
                f"larger than the limit of {self.max_size:,} bytes{state}: exclude it or raise max_size (--max-size)"
            )


def is_binary(start: bytes, reading: Reading) -> bool:
    """Text has no NUL bytes, unless it is in UTF-16 or UTF-32, or a crash left a stray one."""
    if b"\0" not in start:
        return False
    is_wide = (reading.encoding or "").startswith(("utf-16", "utf-32"))
    if start.startswith(SQLITE_HEADER) or not (encoding := reading.encoding if is_wide else detected(start)):
        return True
    text = start.decode(encoding, "replace")
    return text.count("\0") + text.count("\ufffd") > 1 + len(text) // 100


def decode(data: bytes, reading: Reading, label: str | None = None) -> str:
    """The text, with a line feed at each line's end. A `label` that a browser knows comes before `reading.encoding`."""
    import webencodings

    if label and (declared := webencodings.lookup(label)):
        text: str = webencodings.decode(data, "gb18030" if declared.name == "gbk" else declared)[0]  # As browsers do.
    elif reading.encoding:
        text = data.decode(reading.encoding)
    else:
        text = decoded(data)
    return text.replace("\r\n", "\n").replace("\r", "\n")
