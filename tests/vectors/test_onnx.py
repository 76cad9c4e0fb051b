import json
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatch
from itertools import pairwise

import huggingface_hub
import numpy as np
import onnx
import pytest

from bm25db import Index
from bm25db.cli import main
from bm25db.errors import Error, ModelError
from bm25db.vectors.onnx import CrossEncoder, OnnxEmbedder

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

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
POOLING, PROMPTS = "1_Pooling/config.json", "config_sentence_transformers.json"
WINDOW_OF_20 = {"sentence_bert_config.json": {"max_seq_length": 20}}


@pytest.fixture
def folder(tmp_path):
    def folder(files=None, graph=EMBEDDER):
        model = onnx.parser.parse_model('<ir_version: 8, opset_import: ["" : 12]>' + graph)
        if graph is EMBEDDER:
            model.graph.initializer.append(onnx.numpy_helper.from_array(TABLE, "table"))
        onnx.save(model, tmp_path / "model.onnx")
        for name, content in {"tokenizer.json": TOKENIZER, POOLING: {"pooling_mode": "mean"}, **(files or {})}.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(json.dumps(content))
        return tmp_path

    return folder


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"pooling_mode_mean_tokens": True}, TABLE[[2, 4, 3]].mean(axis=0)),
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


@pytest.mark.parametrize(("kind", "positions"), [("qwen3", [0, 1, 2, 3, 4]), ("xlm-roberta", [2, 3, 4, 5, 6])])
def test_a_graph_gets_the_positions_that_it_needs(folder, kind, positions):
    graph = CROSS_ENCODER.replace("token_type_ids)", "position_ids)").replace("Mul(input_ids,", "Identity(")
    scorer = CrossEncoder(folder({"config.json": {"model_type": kind}}, graph))
    assert scorer("moon", ["tide", ""]).tolist() == [sum(positions), sum(positions[:4])]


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


def pooled(*ids):
    mean = TABLE[list(ids)].mean(axis=0)
    return mean / np.linalg.norm(mean)


def similarity(path, query):
    """Of the only document, in a new opening."""
    with Index(path) as index:
        return index.search(query, mode="semantic")[0].similarity


@pytest.mark.parametrize(
    ("files", "given", "query", "document"),
    [
        ({PROMPTS: {"prompts": {"query": "w0 ", "document": "w1 "}}}, {}, (2, 7, 4, 3), (2, 8, 5, 3)),
        ({PROMPTS: {"prompts": {"query": "w0 ", "passage": "w1 "}}}, {"query_prompt": ""}, (2, 4, 3), (2, 8, 5, 3)),
        ({PROMPTS: {"prompts": {"any": "w1 "}, "default_prompt_name": "any"}}, {}, (2, 8, 4, 3), (2, 8, 5, 3)),
        ({}, {"query_prompt": "w2 "}, (2, 9, 4, 3), (2, 5, 3)),
        ({POOLING: {"pooling_mode": "mean", "include_prompt": False}}, {"query_prompt": "w2 "}, (4, 3), (2, 5, 3)),
        ({POOLING: {}}, {"pooling": "cls"}, (2,), (2,)),
    ],
)
def test_an_index_keeps_its_prompts_and_pooling(folder, texts, path, files, given, query, document):
    index = texts(a="tide")
    index.embed(folder(files), **given)
    folder({PROMPTS: {"prompts": {"query": "w9 "}}, POOLING: files.get(POOLING, {}) | {"pooling_mode": "max"}})
    assert similarity(path, "moon") == pytest.approx(pooled(*query) @ pooled(*document), abs=1e-6)
    index.embed(replace=True)
    assert similarity(path, "moon") == pytest.approx(pooled(*query) @ pooled(*document), abs=1e-6)


def test_a_pooling_is_never_guessed_and_never_changes(folder, texts):
    index, model = texts(a="tide"), folder({POOLING: {}})
    with pytest.raises(ModelError, match="declares no pooling; give `pooling`"):
        index.embed(model)
    assert index.stats()["vectors"] is None
    assert (index.embed(model, pooling="mean"), index.stats()["vectors"]["pooling"]) == (1, "mean")
    with pytest.raises(ModelError, match="another pooling"):
        index.embed(pooling="cls")
    with pytest.raises(ModelError, match="pooling is 'median'"):
        index.embed(pooling="median", replace=True)
    assert index.stats()["vectors"]["documents"] == 1


def test_vectors_of_release_0_1_stay_without_prompts_until_they_are_replaced(folder, texts, path):
    index, model = texts(a="tide"), folder({POOLING: {}, PROMPTS: {"prompts": {"query": "w0 "}}})
    index.embed(model, query_prompt="", pooling="mean")
    with index._live.store.write() as writer:  # That release stored none of these.
        writer.settings.embedding.prompts = writer.settings.embedding.pooling = None
        writer.resources.write("nonsense", None)
    assert index.embed(model) == 0
    assert similarity(path, "moon") == pytest.approx(pooled(2, 4, 3) @ pooled(2, 5, 3), abs=1e-6)
    index.embed(replace=True, pooling="mean")
    assert similarity(path, "moon") == pytest.approx(pooled(2, 7, 4, 3) @ pooled(2, 5, 3), abs=1e-6)


def test_passages_leave_room_for_the_prompt(folder):
    passages = OnnxEmbedder(folder(WINDOW_OF_20)).passages
    assert max(len(passage.split()) for passage in passages("moon " * 18, "w0 w1 ")) == 16
    with pytest.raises(ModelError, match="prompt takes over half"):
        passages("moon " * 18, "w0 " * 18)


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """Serves the files of `folder` as "some/model", and those under its "origin" as "some/origin".

    Like the real cache, its snapshot holds links. Returns the list of what was fetched.
    """
    snapshot, fetched = tmp_path / "cache/snapshots/abc", []

    def one(name, file, revision=None):
        source = tmp_path / {"some/model": "", "some/origin": "origin"}[name] / file
        if not source.exists():
            raise huggingface_hub.errors.LocalEntryNotFoundError("offline")
        fetched.append(file)
        if name == "some/model":
            (snapshot / file).parent.mkdir(parents=True, exist_ok=True)
            (snapshot / file).symlink_to(source)
        return str(source)

    def some(name, *, revision, allow_patterns, local_files_only=False):
        for file in [] if local_files_only else [file.name for file in tmp_path.iterdir()]:
            if any(fnmatch(file, pattern) for pattern in allow_patterns):
                one(name, file)
        return str(snapshot)

    monkeypatch.setattr(huggingface_hub, "snapshot_download", some)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", one)
    return fetched


def test_every_shard_is_downloaded_and_only_once(folder, hub):
    graph = folder() / "model.onnx"
    model = onnx.load(graph)
    model.graph.initializer.append(onnx.numpy_helper.from_array(TABLE + 1, "unused"))
    for tensor, shard in zip(model.graph.initializer, ["Constant_7_attr__value", "model.onnx_data_1"], strict=True):
        onnx.external_data_helper.set_external_data(tensor, shard)
    onnx.save(model, graph)
    for _ in range(2):
        embedder = OnnxEmbedder("some/model", pooling="mean")
        assert sorted(hub) == ["Constant_7_attr__value", "model.onnx", "model.onnx_data_1", "tokenizer.json"]
    assert (embedder.name, embedder(["moon"])[0]) == ("some/model", pytest.approx(pooled(2, 4, 3), abs=1e-6))


def test_an_export_takes_its_settings_from_the_model_that_it_came_from(folder, hub, texts, tmp_path):
    (tmp_path / "origin").mkdir()
    folder({"config.json": {"_name_or_path": "some/origin"}, f"origin/{POOLING}": {"pooling_mode_cls_token": True}})
    embedder = OnnxEmbedder("some/model")
    assert embedder.pooling == "cls"
    with pytest.raises(ModelError, match=r"did not supply config_sentence_transformers\.json"):
        embedder.prompts  # noqa: B018
    assert texts(a="tide").embed("some/model", query_prompt="", document_prompt="") == 1
    folder({f"origin/{PROMPTS}": {"prompts": {"query": "w0 "}}})
    assert OnnxEmbedder("some/model").prompts == {"query": "w0 ", "document": ""}


def retrain(folder):
    """Give the model in this folder other weights."""
    model = onnx.load(folder / "model.onnx")
    model.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(-TABLE, "table"))
    onnx.save(model, folder / "model.onnx")


def test_a_model_that_changes_in_its_folder_is_refused_until_the_vectors_are_replaced(folder, texts, path):
    index = texts(a="tide")
    index.embed(model := folder())
    retrain(model)
    with Index(path) as again:
        for use in again.embed, lambda: again.add({"id": "b", "text": "moon"}), lambda: similarity(path, "tide"):
            with pytest.raises(ModelError, match="come from revision"):
                use()
    assert index.embed(replace=True) == 1
    assert similarity(path, "tide") == pytest.approx(1)


@pytest.fixture
def upload(folder, tmp_path, monkeypatch):
    """Serves one commit of any model. Calling it moves the main branch to a second one, with other weights."""
    commits, files = ["first"], [folder() / "model.onnx", tmp_path / "tokenizer.json"]
    for commit in "first", "second":
        (tmp_path / commit).mkdir()
        for file in files:
            shutil.copy(file, tmp_path / commit)
    retrain(tmp_path / "second")
    monkeypatch.setattr(
        huggingface_hub, "snapshot_download", lambda name, revision=None, **_: tmp_path / (revision or commits[-1])
    )
    return lambda: commits.append("second")


def test_an_index_keeps_its_revision_when_the_hub_moves_on(upload, texts, path):
    index = texts(a="tide")
    index.embed("some/model", pooling="mean")
    upload()
    assert similarity(path, "tide") == pytest.approx(1)
    with Index(path) as again:
        assert (again.embed("some/model"), again.embed(replace=True)) == (0, 1)
    assert index.search(vector=-pooled(2, 5, 3))[0].similarity == pytest.approx(1)
    assert index.search("tide", mode="semantic")[0].similarity == pytest.approx(1)


@pytest.mark.parametrize("in_time", [True, False])
def test_an_index_without_a_revision_works_and_gets_the_one_that_made_its_vectors(upload, texts, path, in_time):
    index = texts(a="tide")
    index.embed("some/model", pooling="mean")
    with index._live.store.write() as writer:  # Release 0.2 stored none.
        writer.resources.write("revision", None)
    assert similarity(path, "tide") == pytest.approx(1)
    if in_time:
        assert index.embed() == 0
        upload()
        assert similarity(path, "tide") == pytest.approx(1)
    else:
        upload()
        with Index(path) as again, pytest.raises(ModelError, match="other vectors"):
            again.embed()


@pytest.fixture
def command(path, capsys):
    def command(verb, *arguments):
        with pytest.raises(SystemExit):
            main([verb, str(path), *map(str, arguments)])
        return capsys.readouterr()

    return command


def test_prompts_and_the_floor_on_the_command_line(folder, texts, command):
    texts(a="tide")
    model = folder({POOLING: {}})
    assert command("embed", "--model", model).err.startswith("error: the model")
    assert not command("embed", "--model", model, "--pooling=mean", "--query-prompt=w0 ", "--document-prompt=w1 ").err
    [hit] = json.loads(command("search", "moon", "--mode=hybrid", "--min-similarity=-1", "--json").out)
    assert hit["similarity"] == pytest.approx(pooled(2, 7, 4, 3) @ pooled(2, 8, 5, 3), abs=1e-6)
    assert command("count", "moon", "--mode=hybrid", "--min-similarity=.999").out == "0\n"
    assert ", keyword 0." in command("search", "tide", "--mode=hybrid", "--min-similarity=auto").out


def test_a_cross_encoder_is_named_and_stored(folder, texts, command, monkeypatch):
    index = texts(a="moon", b="moon w50")
    monkeypatch.chdir(model := folder(graph=CROSS_ENCODER))
    assert command("ids", "moon", "--rerank", ".").out.split() == ["b", "a"]
    assert "cross-encoder's folder or name" in command("ids", "moon", "--rerank", "lerned").err
    assert "cannot load the model" in command("configure", "--rerank", "1_Pooling").err
    command("configure", "--rerank", ".")
    monkeypatch.chdir(model.parent)
    assert index.search("moon")[0].score == index.explain("moon", "b").value == 4 + 57 + 3


@pytest.mark.usefixtures("models")
def test_a_real_model_matches_by_meaning():
    embedder = OnnxEmbedder("Xenova/all-MiniLM-L6-v2")
    query, related, unrelated = embedder(["why does the sea rise", "Tides follow the moon", "Bake it for an hour"])
    assert (embedder.dimension, embedder.window, embedder.pooling) == (384, 256, "mean")
    assert query @ related > query @ unrelated + 0.2


@pytest.mark.parametrize("threads", [None, 1])
def test_a_named_model_gets_its_threads_and_they_do_not_spin(folder, index, monkeypatch, threads):
    import onnxruntime

    sessions, start = [], onnxruntime.InferenceSession
    monkeypatch.setattr(
        onnxruntime, "InferenceSession", lambda *given, **named: sessions.append(start(*given, **named)) or sessions[-1]
    )
    index.embed(folder({}), pooling="mean", threads=threads)
    options = sessions[-1].get_session_options()
    assert options.intra_op_num_threads == (threads or 0)
    assert options.get_session_config_entry("session.intra_op.allow_spinning") == "0"
