"""Jupyter notebooks: their cells, and what these printed."""

import json
from collections.abc import Iterator
from typing import Any

from bm25db.document.documents import Document
from bm25db.errors import SourceError
from bm25db.ingest.formats import html, markdown
from bm25db.ingest.formats.reading import Part, Reading, assembled
from bm25db.ingest.text import uncoloured


def read(data: bytes, reading: Reading) -> Document:
    notebook = json.loads(data or b'{"cells": []}')
    if not isinstance(notebook, dict) or "cells" not in notebook:
        raise SourceError("not a notebook of format 4: open and save it in Jupyter")
    return assembled(part for cell in notebook["cells"] for part in _parts(cell))


def _parts(cell: dict[str, Any]) -> Iterator[Part]:
    source = "".join(cell.get("source", ""))  # Every text is a string or a list of lines.
    kind = cell.get("cell_type")
    yield from markdown.lines(source) if kind == "markdown" else [Part(source, is_code=kind == "code")]
    for output in cell.get("outputs", ()):
        if text := uncoloured(_shown(output)).rstrip():
            yield Part(text)


def _shown(output: dict[str, Any]) -> str:
    """The one form of an output that Jupyter would show."""
    if "ename" in output:
        return f"{output['ename']}: {output.get('evalue', '')}"
    forms = output.get("data", {})
    if "text/html" in forms:
        return str(html.from_text("".join(forms["text/html"]))["text"])
    if "text/markdown" in forms:
        return "\n".join(line.text for line in markdown.lines("".join(forms["text/markdown"])))
    if any(form.startswith("image/") for form in forms):
        return ""
    return "".join(output.get("text") or forms.get("text/plain", ""))
