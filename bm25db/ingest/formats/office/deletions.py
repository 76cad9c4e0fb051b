"""Tracked deletions in a binary Word file, which anydoc would read as text. The layout is that of [MS-DOC]."""

import io
import struct
from collections.abc import Iterator
from contextlib import closing, suppress

import olefile

from bm25db.errors import SourceError

_WORD_97 = b"\xec\xa5"
_WORD_95 = b"\xdc\xa5"
_PAGE = 512
_DELETED = 0x0800  # sprmCFRMarkDel
_OPERAND_SIZES = (1, 1, 2, 4, 2, 2, None, 3)  # By a property's top three bits. None: its first byte tells.


def without_deletions(data: bytes) -> bytes:
    """A compound file with NULs, which the library skips, for deleted text. Damage is left for it to tell."""
    file = io.BytesIO(data)
    with suppress(OSError, IndexError, ValueError, struct.error), closing(olefile.OleFileIO(file)) as ole:
        text = bytearray(ole.openstream("WordDocument").read())
        if text.startswith(_WORD_95):  # Its deletions could not be told from its text.
            raise SourceError("in the format of Word 6 or 95, for which there is no reader: save it as .docx")
        is_encrypted, table_name = text[11] & 1, "1Table" if text[11] & 2 else "0Table"
        if text.startswith(_WORD_97) and not is_encrypted:
            runs = _runs(bytes(text), ole.openstream(table_name).read())
            if deleted := [(start, end) for start, end, properties in runs if _is_deleted(properties)]:
                for start, end in deleted:
                    text[start:end] = bytes(len(text[start:end]))
                ole.write_stream("WordDocument", bytes(text))
                return file.getvalue()
    return data


def _runs(text: bytes, table: bytes) -> Iterator[tuple[int, int, bytes]]:
    """The start, end and character properties of each run that has any. The table lists the pages that hold them."""
    offset, size = struct.unpack_from("<II", text, 0xFA)  # fcPlcfBteChpx and lcbPlcfBteChpx
    pages = (size - 4) // 8
    for number in struct.unpack_from(f"<{pages}I", table, offset + 4 * (pages + 1)):
        page = text[number * _PAGE : (number + 1) * _PAGE]
        count = page[-1]
        edges = struct.unpack_from(f"<{count + 1}I", page)
        for run in range(count):
            if at := 2 * page[4 * (count + 1) + run]:
                yield edges[run], edges[run + 1], page[at + 1 : at + 1 + page[at]]


def _is_deleted(properties: bytes) -> bool:
    while len(properties) > 2:
        kind = int.from_bytes(properties[:2], "little")
        if kind == _DELETED:
            return bool(properties[2] & 1)
        properties = properties[2 + (_OPERAND_SIZES[kind >> 13] or 1 + properties[2]) :]
    return False
