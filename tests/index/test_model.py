"""Random histories against a dictionary and the formula."""

import tempfile
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from bm25db import Index
from tests.helpers import bm25f, found, scores, with_bonuses, words_of

WORDS = ["ant", "bat", "cat", "dog", "elk"]
WEIGHTS = {"title": 2, "text": 1, "tags": 1}

text = st.builds(
    lambda words, times: " ".join(words * times),
    st.lists(st.sampled_from([*WORDS, "\n"]), max_size=6),
    st.sampled_from([1, 1, 1, 150]),
)
id_ = st.integers(0, 24).map(str)
document = st.fixed_dictionaries(
    {"id": id_}, optional={"title": text, "text": text, "tags": st.lists(text, max_size=3)}
)
documents = st.lists(document, max_size=20)


class History(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.index = Index(Path(self.folder.name, "index.db"))
        self.model = {}

    def teardown(self):
        try:
            assert self.index.check() == []
        finally:
            self.index.close()
            self.folder.cleanup()

    @rule(document=document)
    def add(self, document):
        self.index.add(document)
        self.model[document["id"]] = document

    @rule(documents=documents)
    def add_many(self, documents):
        self.index.add_many(documents)
        self.model |= {document["id"]: document for document in documents}

    @rule(ids=st.sets(id_, max_size=8))
    def delete(self, ids):
        assert self.index.delete_many(ids) == sum(self.model.pop(id, None) is not None for id in ids)

    @rule(first=documents, ids=st.sets(id_, max_size=8), second=documents, look=st.booleans(), commit=st.booleans())
    def transaction(self, first, ids, second, look, commit):
        before = dict(self.model)
        try:
            with self.index.transaction():
                self.add_many(first)
                self.delete(ids)
                if look:
                    self.agrees()
                self.add_many(second)
                if not commit:
                    raise KeyboardInterrupt
        except KeyboardInterrupt:
            self.model = before

    @rule(how=st.sampled_from(["optimize", "rebuild"]))
    def merge(self, how):
        getattr(self.index, how)()

    @rule()
    def reopen(self):
        self.index.close()
        self.index = Index(Path(self.folder.name, "index.db"))

    @invariant()
    def agrees(self):
        documents = list(self.model.values())
        assert {document["id"]: document for document in self.index} == self.model
        assert len(self.index) == len(documents)
        for query in ("ant", "bat cat cat", "elk ant", "ant bat cat dog elk fox"):
            expected = bm25f(documents, query, WEIGHTS)
            assert scores(self.index.search(query, limit=100, bonuses=False)) == pytest.approx(expected, rel=1e-12)
            expected = with_bonuses(documents, query, WEIGHTS)
            assert scores(self.index.search(query, limit=100)) == pytest.approx(expected, rel=1e-12)
        assert found(self.index, where={"title": "ant"}) == {
            one["id"] for one in documents if one.get("title") == "ant"
        }
        has_elk = any("elk" in words_of(document, field) for document in documents for field in WEIGHTS)
        assert self.index.suggest("e") == ["elk"] * has_elk


def test_scores_never_depend_on_history(tiny):
    examples = settings().max_examples // 4
    run_state_machine_as_test(History, settings=settings(max_examples=examples, stateful_step_count=20))
