"""A model's files, from the Hugging Face Hub. The cache comes first, so a known model needs no network."""

import hashlib
import json
import mmap
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from bm25db.errors import needs_extra

GRAPHS = ("onnx/model.onnx", "model.onnx")
_NEEDED = [*GRAPHS, "tokenizer.json", "modules.json", "*config.json"]
PROMPTS = "config_sentence_transformers.json"  # Release 0.1 did not download it, so a cache is complete without it.
# How a graph names a file of weights, in protobuf: the key "location", then the length of its value.
_LOCATION = re.compile(rb"\x0a\x08location\x12([\x01-\x7f])")


def download(name: str, revision: str | None) -> Path:
    """The folder of the model at this commit, or else at the one that is cached. The folder is named by the commit."""
    with needs_extra("semantic", "Downloading a model"):
        import huggingface_hub

    folder = None
    with suppress(OSError, ValueError):
        folder = Path(
            huggingface_hub.snapshot_download(name, revision=revision, allow_patterns=_NEEDED, local_files_only=True)
        )
    try:
        if not (folder and graph_in(folder) and (folder / "tokenizer.json").exists()):
            folder = Path(
                huggingface_hub.snapshot_download(name, revision=revision, allow_patterns=[*_NEEDED, PROMPTS])
            )
        for shard in _shards(graph) if (graph := graph_in(folder)) else ():
            if not shard.exists():
                huggingface_hub.hf_hub_download(name, shard.relative_to(folder).as_posix(), revision=folder.name)
    except (OSError, ValueError) as error:
        raise ValueError(f"it is not a folder, and the Hugging Face Hub did not supply it ({error})") from error
    return folder


def graph_in(folder: Path) -> Path | None:
    return next((folder / graph for graph in GRAPHS if (folder / graph).is_file()), None)


def digest(graph: Path, tokenizer: Path) -> str:
    """What stands for the revision of a model that is only a folder."""
    whole = hashlib.sha256()
    for path in graph, *sorted(_shards(graph)), tokenizer:
        with path.open("rb") as file:
            whole.update(hashlib.file_digest(file, "sha256").digest())
    return whole.hexdigest()


def _shards(graph: Path) -> set[Path]:
    """The files that hold a large graph's weights. Exporters name them as they like, so only the graph can tell."""
    with graph.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        names = {data[found.end() : found.end() + ord(found[1])] for found in _LOCATION.finditer(data)}
    return {graph.parent / name.decode() for name in names}


def settings(name: str, file: str, revision: str | None = None) -> Any:
    """One JSON file of a model; empty if there is no such file or model. Raises ValueError if the Hub does not say."""
    import huggingface_hub
    from huggingface_hub import errors

    # This gives a marker if the file is known not to exist.
    path = huggingface_hub.try_to_load_from_cache(name, file, revision=revision)
    try:
        path = path or huggingface_hub.hf_hub_download(name, file, revision=revision)
    except (errors.LocalEntryNotFoundError, errors.HfHubHTTPError) as error:
        response = getattr(error, "response", getattr(error.__cause__, "response", None))  # A mirror's is the cause.
        if response is None or response.status_code not in (401, 404):
            raise ValueError(
                f"the Hugging Face Hub did not supply {file} of {name!r}; "
                "try again, or give `pooling`, `query_prompt` and `document_prompt` as the model's card says"
            ) from error
    return json.loads(Path(path).read_bytes()) if isinstance(path, str) else {}
