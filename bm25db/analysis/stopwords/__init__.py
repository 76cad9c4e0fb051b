"""Function words: articles, pronouns, prepositions, conjunctions, auxiliaries and question words.

Each language has a file in this folder, with words separated by blanks, and comment lines that start with "#".
The words are indexed like any other. The lists only affect queries, so they can change without reindexing.
"""

from functools import cache
from importlib.resources import files

from bm25db.analysis.folding import fold

# Snowball has a second stemmer for these languages.
_LANGUAGE_OF = {"porter": "english", "dutch_porter": "dutch"}


@cache
def stop_words(language: str | None) -> frozenset[str]:
    """The folded stop words of a Snowball language; none for a language without a list, or for None."""
    file = files(__name__) / f"{_LANGUAGE_OF.get(language, language)}.txt" if language else None
    lines = file.read_text(encoding="utf-8").splitlines() if file and file.is_file() else []
    return frozenset(fold(word) for line in lines if not line.startswith("#") for word in line.split())
