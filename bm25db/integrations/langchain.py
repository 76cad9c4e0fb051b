"""A retriever for LangChain. It needs the extra `langchain`."""

import asyncio
from collections.abc import Iterable, Sequence
from typing import Any, Literal
from uuid import uuid4

from bm25db.errors import OptionError, needs_extra
from bm25db.integrations.texts import Texts

with needs_extra("langchain", "The LangChain retriever"):
    from langchain_core.callbacks import AsyncCallbackManagerForRetrieverRun, CallbackManagerForRetrieverRun
    from langchain_core.documents import Document
    from langchain_core.retrievers import BaseRetriever
    from pydantic import ConfigDict, Field


class BM25DBRetriever(BaseRetriever):
    """Finds an index's documents or passages. `invoke` also takes `k`, a further `filter` and any search option.

    Attributes:
        index: An open index. The caller closes it.
        k: The most documents to give.
        filter: What the metadata must pass, written as the search option `where`.
        mode: "keyword", "semantic" or "hybrid"; by default the index's own.
        search_kwargs: Other search options. Operators in a question apply only with `syntax=True`.
        text_key: The stored key of `page_content`. Of a document without it, the longest text is given.
        score_key: A key of the metadata under which to give the score.
    """

    model_config = ConfigDict(extra="forbid")  # A misnamed filter must not be ignored.

    index: Any
    k: int = Field(default=4, ge=0)
    filter: dict[str, Any] | None = None
    mode: Literal["keyword", "semantic", "hybrid"] | None = None
    search_kwargs: dict[str, Any] = Field(default_factory=dict)
    text_key: str = "text"
    score_key: str | None = None

    def _get_relevant_documents(
        self, query: str, *, run_manager: CallbackManagerForRetrieverRun, **given: Any
    ) -> list[Document]:
        texts = Texts(self.index, self.text_key)
        own: dict[str, Any] = {"k": self.k, "mode": self.mode, "filter": self.filter}
        layers = own, self.search_kwargs, given
        options = {name: value for layer in layers for name, value in layer.items() if value is not None}
        wheres = [texts.where(layer["filter"]) for layer in layers if layer.get("filter") is not None]
        wheres += [layer["where"] for layer in layers if "where" in layer]
        k = options["k"]
        for name in ("k", "filter", "where", "verbose"):  # LangChain passes its own `verbose` on.
            options.pop(name, None)
        return [
            Document(text, id=hit.id, metadata=metadata | ({self.score_key: hit.score} if self.score_key else {}))
            for hit, text, metadata in texts.search(query, k, wheres, options)
        ]

    async def _aget_relevant_documents(
        self, query: str, *, run_manager: AsyncCallbackManagerForRetrieverRun, **given: Any
    ) -> list[Document]:
        return await asyncio.to_thread(self._get_relevant_documents, query, run_manager=run_manager.get_sync(), **given)

    def add_documents(self, documents: Iterable[Document], ids: Sequence[str] | None = None) -> list[str]:
        """Add documents, or replace those with their ids, in one commit. Returns the ids.

        Args:
            documents: Their metadata is filtered on, and searched only if the index names it in `fields`.
            ids: One for each document. By default each keeps its own, or gets a random one.

        Raises:
            DocumentError: An id or a value cannot be stored. Nothing is added then.
            OptionError: There are more or fewer ids than documents.
        """
        documents, texts = list(documents), Texts(self.index, self.text_key)
        if ids is None:
            ids = [document.id or str(uuid4()) for document in documents]
        if isinstance(ids, str) or len(ids) != len(documents):
            raise OptionError(f"ids is a list with one id for each of the {len(documents)} documents, not {ids!r:.60}")
        self.index.add_many(
            texts.document(id, document.page_content, document.metadata, unsearched=document.metadata)
            for id, document in zip(ids, documents, strict=True)
        )
        return list(ids)

    async def aadd_documents(self, documents: Iterable[Document], ids: Sequence[str] | None = None) -> list[str]:
        """`add_documents`, off the event loop."""
        return await asyncio.to_thread(self.add_documents, documents, ids)

    def delete(self, ids: Iterable[str]) -> int:
        """Delete the documents with these ids, or their passages, in one commit. Returns how many there were."""
        return int(self.index.delete_many(ids))

    async def adelete(self, ids: Iterable[str]) -> int:
        """`delete`, off the event loop."""
        return await asyncio.to_thread(self.delete, ids)
