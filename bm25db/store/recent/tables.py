"""The dictionary and the columns, as they would be if the recent documents were in a segment."""

from collections.abc import Iterable

from bm25db.document.records import decode_for_indexing
from bm25db.store.postings.segments import Segment
from bm25db.store.recent.segment import Recent
from bm25db.store.sqlite.sql import Connection
from bm25db.store.tables.blocks import Blocks
from bm25db.store.tables.columns import Header, are_long, by_key, presence
from bm25db.store.tables.dictionary import Dictionary, TermRow, WordRow
from bm25db.store.tables.sorted_values import SortedValues
from bm25db.store.tables.state import new_token


class DictionaryWithRecent(Dictionary):
    """Recent documents only add to the stored counts, so the commonest are among the stored commonest and theirs."""

    def __init__(self, db: Connection, recent: Recent) -> None:
        super().__init__(db)
        self._recent, self._spellings = recent, recent.spellings

    def find_terms(self, wanted: Iterable[str]) -> list[TermRow]:
        wanted, recent = list(dict.fromkeys(wanted)), self._recent
        rows = {row.term: row for row in super().find_terms(wanted)}
        for term in wanted:
            if numbers := list(filter(recent.with_word, self._spellings.by_term.get(term, ()))):
                _, documents, words = rows.get(term) or TermRow(term, 0, {})
                for number in numbers:
                    spelling = self._spellings.spellings[number]
                    words[spelling] = recent.id_of(number, words.get(spelling))
                rows[term] = TermRow(term, documents + recent.with_term(term), words)
        return [rows[term] for term in wanted if term in rows]

    def count_terms(self) -> int:
        terms = self._recent_terms()
        return super().count_terms() + len(terms) - sum(row.documents > 0 for row in super().find_terms(terms))

    def commonest_terms(self, limit: int) -> list[TermRow]:
        rows = self.find_terms([*(row.term for row in super().commonest_terms(limit)), *self._recent_terms()])
        return sorted(rows, key=lambda row: (-row.documents, row.term))[:limit]

    def find_words(self, keys: Iterable[str]) -> list[WordRow]:
        keys = list(dict.fromkeys(keys))
        numbers = [number for key in keys for number in self._spellings.by_folded.get(key, ())]
        return self._with(list(filter(self._recent.with_word, numbers)), super().find_words(keys))

    def words_starting(self, prefix: str) -> list[WordRow]:
        return sorted(self._with(self._recent.starting(prefix), super().words_starting(prefix)))

    def ids_starting(self, prefix: str, limit: int = -1) -> list[int]:
        keys = self._recent_keys(prefix)
        own = [row.id for row in self.find_words(keys if limit < 0 else keys[:limit])]
        return list(dict.fromkeys(super().ids_starting(prefix, limit) + own))

    def commonest_words(self, prefix: str, limit: int) -> list[WordRow]:
        rows = self.find_words(
            [*(row.word for row in super().commonest_words(prefix, limit)), *self._recent_keys(prefix)]
        )
        return sorted((row for row in rows if not row.is_loose), key=lambda row: (-row.documents, row))[:limit]

    def recent_words(self) -> list[str]:
        """What `all_words` lacks."""
        return list({*self._recent_keys(""), *self._recent_terms()})

    def _recent_keys(self, prefix: str) -> list[str]:
        return [self._spellings.folded[number] for number in self._recent.starting(prefix)]

    def _recent_terms(self) -> list[str]:
        return list(filter(self._recent.with_term, list(self._spellings.term_numbers)))

    def _with(self, numbers: list[int], stored: list[WordRow]) -> list[WordRow]:
        rows = {row.spelling: row for row in stored}
        for number in numbers:
            row = rows.get(spelling := self._spellings.spellings[number])
            id, documents = self._recent.id_of(number, row.id if row else None), self._recent.with_word(number)
            rows[spelling] = WordRow(
                self._spellings.folded[number], spelling, id, documents + (row.documents if row else 0)
            )
        return list(rows.values())


class RecentColumns:
    """Reads like `Columns`, but from the documents themselves."""

    def __init__(self, db: Connection, recent: Recent, with_numbers: bool) -> None:
        numbers = recent.layout.numbers.tolist()
        unread = [number for number in numbers if number not in recent.records]
        recent.records.update(zip(unread, map(decode_for_indexing, Blocks(db).read_bytes(unread)), strict=True))
        records = [recent.records[number] for number in numbers]
        self._cells = {key: (offsets, values) for key, offsets, values in by_key(records, with_numbers)}

    def header(self, segment: Segment, key: str) -> Header | None:
        return Header(new_token(), are_long(key, self._cells[key][1])) if key in self._cells else None

    def keys(self, segment: Segment) -> list[str]:
        return list(self._cells)

    def read(self, segment: Segment, key: str) -> SortedValues:
        offsets, values = self._cells.get(key, ([], []))
        return SortedValues.of(segment.size, offsets, presence(values) if are_long(key, values) else values)
