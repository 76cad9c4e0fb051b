"""Which bonuses a query can earn. search/words/rewriting.py says how much each is worth."""

from collections.abc import Mapping

from bm25db.analysis import words
from bm25db.analysis.folding import normalize
from bm25db.analysis.loose import is_hashtag
from bm25db.document.passages.joining import OWN_HEADING_KEY
from bm25db.query.box.text import MINOR, Interpreter, allowed_edits
from bm25db.query.box.units import placed
from bm25db.query.tree import Bonuses, Bool, Boost, Node, Phrase, Word

MAX_WORDS = 32  # A longer query is a pasted text, which its words alone find.
SHORTEST_START = 3  # Fewer letters, or a stop word, name no document while they are all that has been typed.
SHORT_QUERY = 3  # Up to this many words, besides stop words, each earn a bonus for their typed form.


def with_bonuses(
    node: Node, wording: str, prefix: bool, interpreter: Interpreter, weights: Mapping[str, float], boost: float
) -> Node:
    """`wording` is what the query asks to find, without its operators. `boost` multiplies every bonus."""
    text = normalize(wording)
    found = list(words.split(text, interpreter.analyzer.protected))
    if not boost or not 0 < len(found) <= MAX_WORDS:
        return node
    spellings, offsets = placed(found)
    unfinished = len(spellings) - 1 if prefix and not any(map(str.isspace, text[found[-1].end :])) else None
    is_stop = [at != unfinished and interpreter.analyzer.is_stop_word(one) for at, one in enumerate(spellings)]
    if unfinished == 0 and _is_vague(spellings[0], interpreter):
        return node
    if all(is_stop):
        is_stop = [False] * len(is_stop)
    quoted = only if isinstance(only := _unwrapped(node), Phrase) and only.offsets == offsets else None
    wanted = [
        Word(spelling, at == unfinished, allowed_edits(spelling) if interpreter.fuzzy and not is_stop[at] else 0)
        for at, spelling in enumerate(spellings)
    ]
    tags = ["#" + word.spelling for word in found if is_hashtag(text, word)] if "#" in text else []
    forms = [spelling for spelling, stops in zip(spellings, is_stop, strict=True) if not stops]
    groups = [(form,) for form in dict.fromkeys(forms)] if len(forms) <= SHORT_QUERY else [tuple(dict.fromkeys(forms))]
    return Bonuses(
        node,
        quoted or Phrase(tuple(wanted), offsets),
        shares=tuple([MINOR if stops else 1.0 for stops in is_stop]),
        titles=title_fields(weights),
        typed=() if quoted and quoted.words[0].exact else (*groups, *[(tag,) for tag in tags]),
        stop_words_lead=interpreter.match_all and any(is_stop),
        boost=boost,
        is_name=len(text.split()) == 1,
    )


def _unwrapped(node: Node) -> Node:
    if isinstance(node, Bool) and len(node.must + node.should) == 1:
        return _unwrapped((node.must + node.should)[0])
    return _unwrapped(node.node) if isinstance(node, Boost) else node


def _is_vague(start: str, interpreter: Interpreter) -> bool:
    return (len(start) < SHORTEST_START or interpreter.analyzer.is_stop_word(start)) and not words.is_unspaced(start)


def title_fields(weights: Mapping[str, float]) -> tuple[str, ...]:
    """Those called title, subject or name, and a passage's own heading; failing that, the one that weighs most."""
    if found := tuple(field for field in weights if field.lower() in ("title", "subject", "name", OWN_HEADING_KEY)):
        return found
    most = max(weights.values(), default=0)
    heaviest = tuple(field for field, weight in weights.items() if weight == most)
    return heaviest if len(heaviest) == 1 < len(weights) else ()
