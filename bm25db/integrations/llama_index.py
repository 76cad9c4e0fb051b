"""A retriever for LlamaIndex. It needs the extra `llama-index`."""

import asyncio
from collections.abc import Iterable
from typing import Any

import msgspec

from bm25db import Searchable
from bm25db.document.checks import whole
from bm25db.document.documents import Document
from bm25db.errors import DocumentError, OptionError, QueryError, needs_extra
from bm25db.index.query_vectors import query_vector
from bm25db.integrations.hits import BY_WORDS, parent_of
from bm25db.integrations.texts import OWN_KEY, Found, Texts
from bm25db.query.options import Options

with needs_extra("llama-index", "The LlamaIndex retriever"):
    from llama_index.core import schema
    from llama_index.core.base.base_retriever import BaseRetriever
    from llama_index.core.base.embeddings.base import BaseEmbedding
    from llama_index.core.callbacks import CallbackManager
    from llama_index.core.schema import BaseNode, IndexNode, NodeWithScore, QueryBundle, TextNode
    from llama_index.core.vector_stores import FilterCondition, MetadataFilter, MetadataFilters


# What is kept of a node besides its id, text and metadata.
_KEPT = set(IndexNode.model_fields) - {"id_", "text", "metadata", "embedding", "obj"}
# Keys of a synced file that tell a model nothing that `source` and `heading` do not.
_FILE_KEYS = ("parent", "start", "end", "path", "folder", "folder_names", "name", "extension", "size", "text_digest")
_COMPARISONS = {"==": "eq", "contains": "eq", "!=": "ne", ">": "gt", ">=": "gte", "<": "lt", "<=": "lte"}


class EmbedModel:
    """A LlamaIndex embedding model in the form that `Index.embed` and the option `embedder` take."""

    def __init__(self, model: BaseEmbedding) -> None:
        self.name = f"{type(model).__name__}:{model.model_name}"
        self.embed_query = model.get_query_embedding
        self.embed_documents = model.get_text_embedding_batch


class BM25DBRetriever(BaseRetriever):
    """Finds an index's documents or passages, as nodes.

    Args:
        index: An open index. The caller closes it.
        k: The most nodes to give.
        filters: What the metadata must pass.
        text_key: The stored key of a node's text. Of a document without it, the longest text is given.
        callback_manager: As for any retriever.
        object_map: As for any retriever: what each `IndexNode` stands for.
        options: Search options, such as `mode="hybrid"`. Operators in a question apply only with `syntax=True`.

    Raises:
        OptionError: An option is wrong, or a filter's operator has no counterpart.
    """

    def __init__(
        self,
        index: Searchable,
        k: int = 4,
        *,
        filters: MetadataFilters | None = None,
        text_key: str = "text",
        callback_manager: CallbackManager | None = None,
        object_map: dict[str, Any] | None = None,
        **options: Any,
    ) -> None:
        super().__init__(callback_manager=callback_manager, object_map=object_map)
        if taken := options.keys() & {"limit", "similarity_top_k"}:
            raise OptionError(f"the number of nodes is `k`, not `{min(taken)}`")
        Options(options)
        self.index, self.k, self.filters, self.options = index, whole("k", k), filters, options
        self._texts = Texts(index, text_key)
        self._where(filters)

    def _retrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        options = dict(self.options)
        if options.get("mode") != "keyword":
            vector = query_vector(self.index, query_bundle.embedding, query_bundle.custom_embedding_strs or ())
            options |= {} if vector is None else {"vector": vector}
        found = self._texts.search(query_bundle.query_str, self.k, [self._where(self.filters)], options)
        return [NodeWithScore(node=_node(one), score=one.hit.score) for one in found]

    async def _aretrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        return await asyncio.to_thread(self._retrieve, query_bundle)

    def insert_nodes(self, nodes: Iterable[BaseNode]) -> None:
        """Add nodes or documents, or replace those with their ids, in one commit.

        Their metadata is searched too, except for their `excluded_embed_metadata_keys`.

        Raises:
            DocumentError: A node holds more than text, or a value cannot be stored. Nothing is added then.
        """
        self.index.add_many(map(self._document, nodes))

    async def ainsert_nodes(self, nodes: Iterable[BaseNode]) -> None:
        """`insert_nodes`, off the event loop."""
        await asyncio.to_thread(self.insert_nodes, nodes)

    def delete_nodes(self, node_ids: Iterable[str]) -> int:
        """Delete the nodes with these ids, in one commit. Returns how many there were."""
        return self.index.delete_many(node_ids)

    async def adelete_nodes(self, node_ids: Iterable[str]) -> int:
        """`delete_nodes`, off the event loop."""
        return await asyncio.to_thread(self.delete_nodes, node_ids)

    def delete_ref_doc(self, ref_doc_id: str) -> int:
        """Delete a document, and the nodes that were split from it. Returns how many there were."""
        nodes = self.index.ids(**BY_WORDS | {"where": {f"{OWN_KEY}.ref_doc_id": {"eq": ref_doc_id}}})
        return self.index.delete_many([ref_doc_id, *nodes])

    async def adelete_ref_doc(self, ref_doc_id: str) -> int:
        """`delete_ref_doc`, off the event loop."""
        return await asyncio.to_thread(self.delete_ref_doc, ref_doc_id)

    def _document(self, node: BaseNode) -> Document:
        media = (getattr(node, f"{kind}_resource", None) for kind in ("image", "audio", "video"))
        if not isinstance(node, TextNode | schema.Node) or isinstance(node, schema.ImageNode) or any(media):
            raise DocumentError(f"only nodes of text can be stored, and this {type(node).__name__} is none")
        own = node.model_dump(mode="json", include=_KEPT, exclude_defaults=True)
        own = {key: value for key, value in own.items() if key in _KEPT} | {"ref_doc_id": node.ref_doc_id}
        text = node.get_content(schema.MetadataMode.NONE)
        return self._texts.document(node.node_id, text, node.metadata, node.excluded_embed_metadata_keys, own)

    def _where(self, filters: MetadataFilters | MetadataFilter | None) -> dict[str, Any] | None:
        if filters is None:
            return None
        if isinstance(filters, MetadataFilter):
            return _condition(self._texts.stored_key(filters.key), filters)
        if not isinstance(filters, MetadataFilters):
            raise QueryError(f"filters takes MetadataFilters, not {filters!r:.60}; give a mapping as `where`")
        if not filters.filters:
            return None
        parts = [self._where(part) or {} for part in filters.filters]
        if filters.condition == FilterCondition.NOT:  # None of them may match.
            return {"not": {"or": parts}}
        return {"or" if filters.condition == FilterCondition.OR else "and": parts}


def _condition(key: str, filter: MetadataFilter) -> dict[str, Any]:
    values = filter.value if isinstance(filter.value, list) else [filter.value]
    match filter.operator.value:
        case operator if operator in _COMPARISONS:
            return {key: {_COMPARISONS[operator]: filter.value}}
        case "in" | "any":
            return {key: {"in": values}}
        case "nin":
            return {"not": {key: {"in": values}}}
        case "all":
            return {"and": [{key: {"eq": value}} for value in values]}
        case "is_empty":
            return {key: {"in": [None, ""]}}
    raise QueryError(
        f"the filter operator {filter.operator.name} on {filter.key!r} is not supported; put the words in the question"
    )


def _node(found: Found) -> TextNode:
    hit, text, metadata = found
    own: dict[str, Any] = {}
    if isinstance(inserted := hit.document.get(OWN_KEY), dict):
        own = {key: value for key, value in inserted.items() if key in _KEPT}
    else:
        metadata = msgspec.to_builtins(metadata)  # LlamaIndex saves nodes as JSON, which has no dates.
        if hit.location and hit.location.path and "folder" in metadata:
            own = {"excluded_llm_metadata_keys": _FILE_KEYS, "excluded_embed_metadata_keys": _FILE_KEYS}
    if parent := parent_of(hit.id, hit.document):
        own["relationships"] = {schema.NodeRelationship.SOURCE: schema.RelatedNodeInfo(node_id=parent)}
        own |= {"start_char_idx": metadata.get("start"), "end_char_idx": metadata.get("end")}
    kind = IndexNode if "index_id" in own else TextNode
    return kind.model_validate({"id_": hit.id, "text": text, "metadata": metadata, **own})
