"""Marking a query's matches in a text that need not be in the index."""

from bm25db.analysis.analyzer import Analyzer
from bm25db.document.records import encode
from bm25db.errors import OptionError
from bm25db.query.plan import Plan
from bm25db.search.engine import SearchEngine
from bm25db.search.scoring import BM25
from bm25db.search.snippets.choosing import marked_whole
from bm25db.search.snippets.snippet import Snippet
from bm25db.search.words.rewriting import scope_of
from bm25db.store import scratch_reader

_PIECE, _OVERLAP = 4 << 20, 1000  # Characters. A document has a limit, and a word must not be lost at a cut.
_FIELD = "\x01text"


def highlight(plan: Plan, analyzer: Analyzer, text: object, field: str | None) -> Snippet:
    """The text is indexed by itself, which tells the words in it that the query stands for."""
    if not isinstance(text, str):
        raise OptionError(f"`highlight` takes a text, not {type(text).__name__}")
    valid = text.encode(errors="replace").decode()
    pieces = [
        encode({"id": start, _FIELD: valid[start : start + _PIECE + _OVERLAP]}) for start in range(0, len(text), _PIECE)
    ]
    with scratch_reader(analyzer, {_FIELD: 1.0}, pieces) as reader:
        engine = SearchEngine(reader)
        every = list(engine.matcher(plan.asked, scope_of(engine, BM25(), {_FIELD: 1.0})).highlights())
    anywhere = [one for one in every if _FIELD in one.fields]
    if field:
        wanted = anywhere + [one for one in every if field in one.fields]
    else:
        wanted = every if all(one.literal for one in anywhere) else anywhere
    return Snippet(field or "", text, marked_whole(valid, wanted, "", analyzer.protected).spans)
