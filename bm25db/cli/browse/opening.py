"""Opening a hit's file in another program. No shell sees its name, and no file is run."""

import os
import shlex
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from bm25db import Error, Location

# The system's opener runs some kinds of file, so it is given only these.
_VIEWED = """pdf htm html xhtml epub rtf doc docx odt xls xlsx ods ppt pptx odp eml emlx msg zip tar tgz
    bmp gif heic jpeg jpg png tif tiff webp flac mkv mov mp3 mp4 wav"""
_PAGE_FLAGS = {"okular": "--page", "evince": "--page-index", "atril": "--page-index", "zathura": "--page"}


def open_file(place: Location) -> None:
    if not place.path or not (path := Path(place.path).resolve()).is_file():
        raise Error("the file is gone: sync again" if place.path else "this document is not from a file")
    ending = path.suffix.lower().removeprefix(".")
    if ending not in _VIEWED.split():
        with path.open("rb") as file:
            if not place.line and b"\0" in file.read(1024):
                raise Error(f"{path.name} is neither text nor a known kind of document, so it is not opened")
        # Standard output may be the pipe that waits for the chosen path.
        subprocess.run(_editor_command(path, place.line or 1), stdout=sys.stderr, check=False)
    elif sys.platform == "win32":
        os.startfile(path)
    elif os.access(path, os.X_OK):
        raise Error(f"{path.name} is executable, so it is not opened")
    else:
        command = ["open" if sys.platform == "darwin" else "xdg-open"]
        if ending == "pdf" and place.page and (viewer := next(filter(shutil.which, _PAGE_FLAGS), None)):
            command = [viewer, f"{_PAGE_FLAGS[viewer]}={place.page}"]
        null = subprocess.DEVNULL
        opener = subprocess.Popen([*command, path], stdin=null, stdout=null, stderr=null, start_new_session=True)
        with suppress(subprocess.TimeoutExpired):  # It may stay for as long as the viewer does.
            if opener.wait(0.5):
                raise Error(f"{command[0]} could not open {path.name}")


def _editor_command(path: Path, line: int) -> list[str]:
    setting = os.environ.get("VISUAL") or os.environ.get("EDITOR") or ("notepad" if os.name == "nt" else "vi")
    editor = shlex.split(setting.replace("\\", "/") if os.name == "nt" else setting)
    program = Path(editor[0].lower())
    if program.suffix in (".bat", ".cmd"):
        raise Error(f"{editor[0]} would pass the file's name through a shell: set EDITOR to a program")
    if program.stem in ("code", "codium"):
        return [*editor, "--goto", f"{path}:{line}"]
    if program.stem in ("hx", "subl", "zed"):
        return [*editor, f"{path}:{line}"]
    return [*editor, str(path)] if program.stem == "notepad" else [*editor, f"+{line}", str(path)]
