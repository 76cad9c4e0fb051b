"""The text in pictures, as the program Tesseract recognises it."""

import os
import re
import subprocess

from bm25db.document import outline
from bm25db.document.documents import Document
from bm25db.errors import OptionError, SourceError
from bm25db.ingest.formats.reading import Reading

_SECONDS = 300
# Tesseract takes anything else for a list of paths and addresses, and would read those.
_PICTURE = re.compile(rb"\x89PNG\r\n|\xff\xd8\xff|GIF8[79]a|II\*\0|MM\0\*|BM.{4}\0{4}|RIFF.{4}WEBP|P5\n\d", re.DOTALL)


def check(languages: str) -> None:
    """Raises OptionError unless Tesseract is installed, with each of these languages."""
    try:
        installed = _tesseract("--list-langs").splitlines()[1:]
    except OSError:
        raise OptionError(
            "ocr needs the program Tesseract on the PATH: `apt install tesseract-ocr`, `brew install tesseract` or "
            "`winget install UB-Mannheim.TesseractOCR`. To sync without it, use --reset ocr"
        ) from None
    if missing := [language for language in languages.split("+") if language not in installed]:
        raise OptionError(
            f"Tesseract has no language {missing[0]!r}, only {', '.join(installed)}. Install one as in "
            "`apt install tesseract-ocr-deu` or `brew install tesseract-lang`, and join several as in eng+deu"
        )


def read(data: bytes, reading: Reading) -> Document:
    if data and not _PICTURE.match(data):
        raise SourceError("damaged, or no picture")
    # Form feeds part the pages of a TIFF.
    text = _tesseract("stdin", "stdout", "-l", str(reading.ocr), data=data).rstrip() if data else ""
    return {"text": text, outline.KEY: outline.Outline(page=1 if outline.PAGE_BREAK in text else None).stored()}


def _tesseract(*arguments: str, data: bytes = b"") -> str:
    try:
        done = subprocess.run(
            ["tesseract", *arguments],
            input=data,
            capture_output=True,
            timeout=_SECONDS,
            env=os.environ | {"OMP_THREAD_LIMIT": "1"},  # Its threads cost more than they gain.
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
    except subprocess.TimeoutExpired:
        raise SourceError(f"Tesseract was stopped after {_SECONDS} seconds") from None
    if done.returncode:
        raise SourceError(f"Tesseract failed: {' '.join(done.stderr.decode(errors='replace').split())[:200]}")
    return done.stdout.decode(errors="replace").replace("\r\n", "\n")
