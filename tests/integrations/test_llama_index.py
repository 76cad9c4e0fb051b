import asyncio
import copy
from datetime import date
from threading import get_ident

import pytest

from bm25db import DocumentError, Index, ModelError, OptionError

pytest.importorskip("llama_index.core", reason="needs the extra llama-index")

from llama_index.core.embeddings import BaseEmbedding
from llama_index.core.node_parser import TokenTextSplitter
from llama_index.core.schema import Document, ImageNode, IndexNode, MetadataMode, QueryBundle, TextNode
from llama_index.core.vector_stores import MetadataFilter, MetadataFilters
from llama_index.core.vector_stores.utils import build_metadata_filter_fn

from bm25db.integrations.llama_index import BM25DBRetriever, EmbedModel


def ids(nodes):
    return [node.node_id for node in nodes]


def test_a_synced_passage_says_where_it_is(index, sea):
    (found,) = BM25DBRetriever(index=index, k=1).retrieve("What follows the full moon?")
    assert found.score == index.search("What follows the full moon?")[0].score
    assert [found.metadata[key] for key in ("source", "line", "heading")] == [str(sea), 7, "Tides"]
    node = found.node
    assert index.get(node.ref_doc_id)["text"][node.start_char_idx : node.end_char_idx] == node.text
    prompt = node.get_content(MetadataMode.LLM)
    assert f"source: {sea}" in prompt and "extension" not in prompt and "outline" not in prompt
    assert TextNode.from_json(node.to_json()).metadata == node.metadata


def test_nodes_come_back_as_they_went_in(index, awkward):
    retriever = BM25DBRetriever(index=index, k=9)
    hidden = {"excluded_embed_metadata_keys": ["id", "parent"], "excluded_llm_metadata_keys": ["text"]}
    nodes = [
        TextNode(text="tide", metadata=awkward | {"day": date(2024, 3, 9)}, metadata_separator="; ", **hidden),
        IndexNode(text="tide", index_id="tables"),
        TextNode(text="tide", metadata={"id": "lighthouse", "topic": "harbour"}, **hidden),
    ]
    retriever.insert_nodes(nodes)
    assert {found.node_id: found.node for found in retriever.retrieve("tide")} == {n.node_id: n for n in nodes}
    assert (ids(retriever.retrieve("harbour")), retriever.retrieve("lighthouse tables")) == (ids(nodes[2:]), [])
    for key in awkward.keys() - {"none"}:
        retriever.filters = MetadataFilters(filters=[MetadataFilter(key=key, value=awkward[key])])
        assert ids(retriever.retrieve("tide")) == ids(nodes[:1])


def test_split_documents_keep_their_relationships_and_are_deleted_together(index):
    documents = [Document(id_=id, text="The tide rises. " * 9, metadata={"port": id}) for id in ("Brest", "Cork")]
    nodes = TokenTextSplitter(chunk_size=80, chunk_overlap=0, tokenizer=list).get_nodes_from_documents(documents)
    retriever = BM25DBRetriever(index=index, k=99)
    retriever.insert_nodes([*nodes, Document(id_="whole", text="tide")])
    assert {one.node_id: one.node for one in retriever.retrieve("rises")} == {node.node_id: node for node in nodes}
    index.configure(diversify="port")
    assert retriever.delete_ref_doc("Brest") == len(nodes) // 2 > 1
    assert (retriever.delete_ref_doc("whole"), retriever.delete_nodes(ids(nodes))) == (1, len(nodes) // 2)


ROWS = {
    "a": {"year": 2019, "tags": ["sea", "sport"], "kind": "log"},
    "b": {"year": 2024, "tags": ["sea"], "kind": ""},
    "c": {"year": 2021.5, "tags": []},
    "d": {},
}
CONDITIONS = [
    *(("year", operator, 2021.5) for operator in ("==", "!=", ">", ">=", "<", "<=")),
    *(("kind", operator, ["log", "map"]) for operator in ("in", "nin")),
    *(("tags", operator, ["sea", "sport"]) for operator in ("any", "all")),
    ("tags", "contains", "sport"),
    ("tags", "is_empty", None),
    ("kind", "is_empty", None),
]


def test_filters_pass_what_llamaindex_itself_passes(index):
    BM25DBRetriever(index=index).insert_nodes(TextNode(id_=id, text="tide", metadata=row) for id, row in ROWS.items())

    def passing(filters):
        return sorted(ids(BM25DBRetriever(index=index, filters=filters).retrieve("tide")))

    each = [MetadataFilter(key=key, operator=operator, value=value) for key, operator, value in CONDITIONS]
    for parts in ([], *([one] for one in each), *([one, each[-3]] for one in each)):
        for condition in ("and", "or", "not"):
            filters = MetadataFilters(filters=parts, condition=condition)
            assert passing(filters) == list(filter(build_metadata_filter_fn(ROWS.get, filters), ROWS)), filters
    either = MetadataFilters(filters=[each[0], each[2]], condition="or")
    assert passing(MetadataFilters(filters=[either, each[8]])) == ["b"]


def test_what_cannot_be_done_is_refused_by_name(index):
    substring = MetadataFilters(filters=[MetadataFilter(key="kind", operator="text_match", value="lo")])
    for options, message in [
        ({"filters": substring}, "TEXT_MATCH on 'kind'"),
        ({"filters": {"kind": "log"}}, "`where`"),
        ({"filter": substring}, "unknown option 'filter'"),
        ({"similarity_top_k": 3}, "`k`"),
        ({"k": -1}, "k "),
    ]:
        with pytest.raises(OptionError, match=message):
            BM25DBRetriever(index=index, **options)
    with pytest.raises(DocumentError, match="ImageNode"):
        BM25DBRetriever(index=index).insert_nodes([TextNode(text="tide"), ImageNode(image="AAAA")])
    assert len(index) == 0


def test_a_question_has_no_operators_unless_asked(texts):
    index = texts(a="ls lists files", b="the flag la lists all files")
    assert ids(BM25DBRetriever(index=index).retrieve("files -la")) == ["b", "a"]
    assert ids(BM25DBRetriever(index=index, syntax=True).retrieve("files -la")) == ["a"]


def test_async_calls_leave_the_loop_and_need_no_real_index(elsewhere):
    async def run():
        retriever = BM25DBRetriever(index=elsewhere)
        await retriever.ainsert_nodes([TextNode(id_=id, text="tide") for id in "abc"])
        await retriever.adelete_nodes(["a"])
        await retriever.adelete_ref_doc("b")
        return await retriever.aretrieve("tide")

    assert ids(asyncio.run(run())) == ["c"]
    assert elsewhere.threads and get_ident() not in elsewhere.threads


class Topics(BaseEmbedding):
    """Questions and documents have different words for the same things."""

    def _get_query_embedding(self, query):
        return ["car" in query, "lunch" in query, 0.01]

    async def _aget_query_embedding(self, query):
        return self._get_query_embedding(query)

    def _get_text_embedding(self, text):
        return ["automobile" in text, "soup" in text, 0.01]


def test_hybrid_search_with_an_embedding_model(path):
    with Index(path) as index:
        index.embed(EmbedModel(Topics(model_name="one")))
        BM25DBRetriever(index=index).insert_nodes(
            [TextNode(id_="a", text="soup"), TextNode(id_="b", text="automobile")]
        )
    with Index(path, embedder=EmbedModel(Topics(model_name="one"))) as index:
        retriever = BM25DBRetriever(index=index, mode="hybrid", min_similarity=0.5)
        assert [ids(retriever.retrieve(question)) for question in ("car", "lunch", "qwzx")] == [["b"], ["a"], []]
        with pytest.raises(ModelError, match="Topics:one"):
            index.embed(EmbedModel(Topics(model_name="other")))


def test_a_query_is_searched_by_its_own_embedding_or_the_texts_that_it_names(texts):
    index = texts(a="soup", b="automobile", c="kayak")
    embedded = QueryBundle("kayak", embedding=[0, 1, 0], custom_embedding_strs=["car"])
    rewritten, both = (QueryBundle("kayak", custom_embedding_strs=strs) for strs in (["car"], ["car", "lunch"]))

    def found(query, **options):
        return set(ids(BM25DBRetriever(index=index, min_similarity=0.5, **options).retrieve(query)))

    assert found(embedded) == found(rewritten) == {"c"}  # There are no vectors yet.
    index.embed(EmbedModel(Topics(model_name="one")))
    assert [found(query, mode="semantic") for query in (embedded, rewritten, both)] == [{"a"}, {"b"}, {"a", "b"}]
    assert (found(embedded), found(rewritten)) == ({"a", "c"}, {"b", "c"})
    assert found(embedded, mode="keyword") == {"c"}


def test_a_file_that_has_only_a_name_is_not_retrieved(index, sea):
    (sea.parent / "neap.jpg").write_bytes(b"\xff\xd8\xff\0")
    index.sync()
    assert index.ids("neap")[0] == "notes/neap.jpg"
    assert ids(BM25DBRetriever(index=index, k=1).retrieve("neap")) == index.ids("neap")[1:]
    assert BM25DBRetriever(index=index).retrieve(" ") == []
    assert len(BM25DBRetriever(index=index, sort="name").retrieve(" ")) == len(index) - 1


def test_a_deep_copy_has_its_own_options_and_the_same_index(texts):
    retriever = BM25DBRetriever(index=texts(a="kayak"), k=1)
    twin = copy.deepcopy(retriever)
    twin.k = 2
    texts(b="kayak")
    assert (len(retriever.retrieve("kayak")), len(twin.retrieve("kayak"))) == (1, 2)
