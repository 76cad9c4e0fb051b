import json
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import huggingface_hub
import numpy as np
import onnx
import pytest

from bm25db.errors import Error, ModelError
from bm25db.vectors.onnx import CrossEncoder, OnnxEmbedder

VOCABULARY = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "moon", "tide", "潮", *(f"w{n}" for n in range(200))]
TABLE = np.random.default_rng(0).normal(size=(len(VOCABULARY), 4)).astype(np.float32)
TOKENIZER = {
    "version": "1.0",
    "truncation": {"max_length": 4, "strategy": "LongestFirst", "stride": 0, "direction": "Right"},
    "added_tokens": [],
    "normalizer": {
        "type": "BertNormalizer",
        "clean_text": True,
        "handle_chinese_chars": True,
        "strip_accents": None,
        "lowercase": True,
    },
    "pre_tokenizer": {"type": "BertPreTokenizer"},
    "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 2], "sep": ["[SEP]", 3]},
    "model": {
        "type": "WordPiece",
        "vocab": {token: id for id, token in enumerate(VOCABULARY)},
        "unk_token": "[UNK]",
        "continuing_subword_prefix": "##",
        "max_input_chars_per_word": 100,
    },
}
# Each token's row of the table.
EMBEDDER = """embedder (int64[n, t] input_ids) => (float[n, t, 4] last_hidden_state) {
    last_hidden_state = Gather(table, input_ids)
}"""
# The sum of the ids in a pair's second text, its closing [SEP] included.
CROSS_ENCODER = """scorer (int64[n, t] input_ids, int64[n, t] token_type_ids) => (float[n, 1] logits) {
    second = Mul(input_ids, token_type_ids)
    total = ReduceSum<axes = [1]>(second)
    logits = Cast<to = 1>(total)
}"""
WINDOW_OF_20 = {"sentence_bert_config.json": {"max_seq_length": 20}}


@pytest.fixture
def folder(tmp_path):
    def folder(files=None, graph=EMBEDDER):
        model = onnx.parser.parse_model('<ir_version: 8, opset_import: ["" : 12]>' + graph)
        if graph is EMBEDDER:
            model.graph.initializer.append(onnx.numpy_helper.from_array(TABLE, "table"))
        onnx.save(model, tmp_path / "model.onnx")
        for name, content in {"tokenizer.json": TOKENIZER, **(files or {})}.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(json.dumps(content))
        return tmp_path

    return folder


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, TABLE[[2, 4, 3]].mean(axis=0)),
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, TABLE[2]),
        ({"pooling_mode_max_tokens": True}, TABLE[[2, 4, 3]].max(axis=0)),
        ({"pooling_mode": "lasttoken"}, TABLE[3]),
    ],
)
def test_pooling_follows_the_model_and_ignores_padding(folder, settings, expected):
    vectors = OnnxEmbedder(folder({"1_Pooling/config.json": settings}))(["tide " * 9, "moon", ""])
    assert (vectors.shape, vectors.dtype) == ((3, 4), np.float32)
    assert vectors[1] == pytest.approx(expected / np.linalg.norm(expected), abs=1e-6)


@pytest.mark.parametrize(
    ("files", "window"),
    [
        ({"tokenizer_config.json": {"model_max_length": 10**30}}, 256),
        ({"config.json": {"max_position_embeddings": 64}}, 64),
        ({"sentence_bert_config.json": {"max_seq_length": 384}}, 384),
    ],
)
def test_the_window_is_never_the_tokenizer_files(folder, files, window):
    embedder = OnnxEmbedder(folder(files))
    full = "moon " * (window - 3) + "tide"
    shorter, fitting, cut = embedder([full.removesuffix("tide"), full, full + " tide"])
    assert embedder.window == window
    assert (fitting == cut).all() and (fitting != shorter).any()


def test_batches_and_threads_do_not_change_vectors(folder):
    embedder = OnnxEmbedder(folder())
    texts = [f"w{n} " * (n * 37 % 200) for n in range(100)]
    with ThreadPoolExecutor(4) as pool:
        alone = np.concatenate(list(pool.map(lambda text: embedder([text]), texts)))
    assert embedder(texts) == pytest.approx(alone)
    assert embedder([]).shape == (0, 4)


def test_passages_fit_overlap_and_drop_nothing(folder):
    words = VOCABULARY[7:]
    passages = [passage.split() for passage in OnnxEmbedder(folder(WINDOW_OF_20)).passages(" ".join(words))]
    assert max(map(len, passages)) == 18
    assert all(following[0] in passage[1:] for passage, following in pairwise(passages))
    assert list(dict.fromkeys(word for passage in passages for word in passage)) == words


def test_passages_of_unusual_texts(folder):
    passages = OnnxEmbedder(folder(WINDOW_OF_20)).passages
    for text in "", " moon " * 18, "moon" + " " * 9000 + "tide":
        assert passages(text) == [text]
    assert passages("潮" * 40) == ["潮" * 18, "潮" * 18, "潮" * 8]
    assert all(passage.strip() for passage in passages("moon " * 30 + " " * 9000 + "tide"))


def test_a_cross_encoder_scores_pairs_in_order(folder):
    scorer = CrossEncoder(folder({"config.json": {"max_position_embeddings": 10}}, CROSS_ENCODER))
    assert scorer("w9", ["moon", "tide " * 50, "moon tide"]).tolist() == [4 + 3, 6 * 5 + 3, 4 + 5 + 3]
    assert scorer("w9", []).shape == (0,)


def test_a_folder_is_named_by_its_full_path(folder, monkeypatch):
    monkeypatch.chdir(path := folder())
    assert OnnxEmbedder(".").name == str(path.resolve())


@pytest.mark.parametrize(
    ("kind", "files", "graph", "message"),
    [
        (OnnxEmbedder, {"model.onnx": "junk"}, EMBEDDER, "cannot load the model"),
        (OnnxEmbedder, {"1_Pooling/config.json": {"pooling_mode": "median"}}, EMBEDDER, "pooling is 'median'"),
        (OnnxEmbedder, {"modules.json": [{"type": "models.Dense"}]}, EMBEDDER, "dense layer"),
        (OnnxEmbedder, {}, CROSS_ENCODER, "not a vector"),
        (CrossEncoder, {}, EMBEDDER, "a cross-encoder gives one"),
    ],
    ids=["damaged", "pooling", "dense", "not an embedder", "not a cross-encoder"],
)
def test_unusable_models(folder, kind, files, graph, message):
    with pytest.raises(ModelError, match=message):
        kind(folder(files, graph))


def test_missing_models(tmp_path):
    with pytest.raises(ModelError, match=r"has no onnx/model\.onnx"):
        OnnxEmbedder(tmp_path)
    with pytest.raises(ModelError, match="not a folder"):
        OnnxEmbedder(tmp_path / "absent")


def test_one_text_is_not_read_as_its_letters(folder):
    with pytest.raises(ModelError, match="a list of texts"):
        OnnxEmbedder(folder())("moon")


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(Error, match=r"bm25db\[semantic\]"):
        OnnxEmbedder("any/model")


def test_a_cached_model_loads_without_the_network(folder, monkeypatch):
    def cache_only(name, *, allow_patterns, local_files_only=False):
        assert local_files_only
        return str(folder())

    monkeypatch.setattr(huggingface_hub, "snapshot_download", cache_only)
    assert OnnxEmbedder("some/model").name == "some/model"


@pytest.mark.usefixtures("models")
def test_a_real_model_matches_by_meaning():
    embedder = OnnxEmbedder("Xenova/all-MiniLM-L6-v2")
    query, related, unrelated = embedder(["why does the sea rise", "Tides follow the moon", "Bake it for an hour"])
    assert (embedder.dimension, embedder.window) == (384, 256)
    assert query @ related > query @ unrelated + 0.2
