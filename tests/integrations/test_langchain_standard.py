"""LangChain's own tests of a retriever."""

import pytest

standard = pytest.importorskip("langchain_tests.integration_tests", reason="needs langchain-tests")

from bm25db.integrations.langchain import BM25DBRetriever  # noqa: E402


class TestRetriever(standard.RetrieversIntegrationTests):
    retriever_constructor = BM25DBRetriever
    retriever_query_example = "When is the tide high?"

    @pytest.fixture(autouse=True)
    def _fill(self, index):
        index.add_many({"id": hour, "text": f"High tide is at {hour}"} for hour in range(5))
        self.index = index

    @property
    def retriever_constructor_params(self):
        return {"index": self.index}
