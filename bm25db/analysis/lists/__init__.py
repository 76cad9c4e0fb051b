"""Word lists. Each is a file with words separated by blanks, and comment lines that start with "#"."""

from functools import cache
from importlib.resources import files


@cache
def word_list(name: str) -> tuple[str, ...]:
    """The words of a file such as "stopwords/english", or none if there is no such file."""
    file = files(__name__).joinpath(*f"{name}.txt".split("/"))
    lines = file.read_text(encoding="utf-8").splitlines() if file.is_file() else []
    return tuple(word for line in lines if not line.startswith("#") for word in line.split())
