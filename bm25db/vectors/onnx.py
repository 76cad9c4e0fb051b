"""Embedders and cross-encoders that run on ONNX Runtime, from the Hugging Face Hub or from a folder."""

import json
import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from bm25db.document.checks import Count, check_of
from bm25db.errors import ModelError, needs_extra
from bm25db.vectors import hub

Floats: TypeAlias = NDArray[np.float32]

_POOLING = "1_Pooling/config.json"
_BATCH_TOKENS = 1024  # Larger batches fall out of the processor's cache and run slower.
_POSITIONS_FROM_TWO = ("roberta", "xlm-roberta", "camembert", "mpnet")  # They count on from their padding's id, 1.
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_LAST_SPACE = re.compile(r".*\s", re.DOTALL)

# From the vectors of one text's tokens to the text's vector, under the names that sentence-transformers uses.
_POOLINGS: dict[str, Callable[[Floats], Floats]] = {
    "mean": lambda tokens: tokens.mean(axis=0),
    "max": lambda tokens: tokens.max(axis=0),
    "cls": lambda tokens: tokens[0],
    "lasttoken": lambda tokens: tokens[-1],
}


class _Model:
    """A tokenizer and its graph. Neither changes after loading, so threads may share them."""

    # For a model that states no window of its own. The length in tokenizer.json is no guide: it is whatever the
    # last training step left there.
    _usual_window: int

    def __init__(self, name_or_folder: str | PathLike[str], revision: str | None, threads: int | None) -> None:
        if threads is not None:
            threads = check_of(Count)("threads", threads)
        with needs_extra("semantic", "An ONNX model"):
            import onnxruntime
            import tokenizers

        self.name = str(name_or_folder)
        with self._failing_to("load"):
            folder = Path(name_or_folder).expanduser()
            self._from_hub = not folder.is_dir()
            if not self._from_hub:
                self._folder = folder.resolve()
                self.name = str(self._folder)  # An index stores the name, and may be opened from anywhere.
            else:
                self._folder = hub.download(self.name, revision)
            if not (graph := hub.graph_in(self._folder)):
                raise ValueError(f"it has no {' or '.join(hub.GRAPHS)}; use an ONNX export of the model")
            self._graph, config = graph, self._settings("config.json")
            self._first_position = 2 if config.get("model_type") in _POSITIONS_FROM_TWO else 0
            self.window: int = self._settings("sentence_bert_config.json").get("max_seq_length") or min(
                self._usual_window,
                self._settings("tokenizer_config.json").get("model_max_length") or self._usual_window,
                config.get("max_position_embeddings") or self._usual_window,
            )
            tokenizer = tokenizers.Tokenizer.from_str((self._folder / "tokenizer.json").read_text("utf-8"))
            tokenizer.padding = None
            tokenizer.truncation = tokenizers.Truncation(max_length=self.window)
            self._tokenizer = tokenizer.compile()
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads = threads or 0
            options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # Idle threads would burn a core.
            self._session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
        outputs = [output.name for output in self._session.get_outputs()]
        self._output = "sentence_embedding" if "sentence_embedding" in outputs else outputs[0]

    def _settings(self, file: str) -> Any:
        path = self._folder / file
        return json.loads(path.read_bytes()) if path.exists() else {}

    @contextmanager
    def _failing_to(self, verb: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # ONNX Runtime's errors have no narrower base.
            raise ModelError(f"cannot {verb} the model {self.name!r}: {error}") from error

    def _run(
        self, texts: Sequence[str], query: str | None = None, prompt: str = ""
    ) -> Iterator[tuple[int, int, Floats]]:
        """Each text's place, token count and output. Longest first, so that a batch holds little padding."""
        if isinstance(texts, str):
            raise TypeError("it takes a list of texts, not one text")
        encodings = self._tokenizer.encode_batch([prompt + text if query is None else (query, text) for text in texts])
        waiting = sorted(range(len(encodings)), key=lambda place: len(encodings[place]))
        while waiting:
            width = max(1, len(encodings[waiting[-1]]))
            batch = [waiting.pop() for _ in range(min(len(waiting), max(1, _BATCH_TOKENS // width)))]
            ids, types, mask = np.zeros((3, len(batch), width), np.int64)
            for row, place in enumerate(batch):
                encoding = encodings[place]
                filled = np.s_[row, : len(encoding)]
                ids[filled], types[filled], mask[filled] = encoding.ids, encoding.type_ids, 1
            positions = mask * np.arange(self._first_position, self._first_position + width)
            offered = {"input_ids": ids, "token_type_ids": types, "attention_mask": mask, "position_ids": positions}
            feed = {one.name: offered[one.name] for one in self._session.get_inputs() if one.name in offered}
            (outputs,) = self._session.run([self._output], feed)
            yield from zip(batch, mask.sum(axis=1).tolist(), outputs, strict=True)


class OnnxEmbedder(_Model):
    """Turns texts into vectors of unit length. It reads `window` tokens of each: split longer ones with `passages`.

    Args:
        name_or_folder: A model's name on the Hugging Face Hub, or a folder with its ONNX export.
        pooling: How the tokens' vectors become one: "mean", "cls", "max" or "lasttoken". By default it is what the
            model declares. One that declares none cannot be called without it.
        revision: The commit of a model on the Hub, if not the one that is cached.
        threads: How many threads run the model; by default one for each core.

    Raises:
        ModelError: The model cannot be downloaded or loaded, or is of another kind.
    """

    _usual_window = 256  # Sentence embedders are trained on short texts, and do worse on all that would fit.

    def __init__(
        self,
        name_or_folder: str | PathLike[str],
        *,
        pooling: str | None = None,
        revision: str | None = None,
        threads: int | None = None,
    ) -> None:
        super().__init__(name_or_folder, revision, threads)
        with self._failing_to("load"):
            self.revision: str = (
                self._folder.name if self._from_hub else hub.digest(self._graph, self._folder / "tokenizer.json")
            )
            ((_, _, sample),) = self._run(["sample"])
            self.dimension: int = sample.shape[-1] if sample.ndim else 1
            if self.dimension == 1:
                raise ValueError("it gives one score for a text, as a cross-encoder does, not a vector")
            self._pools = sample.ndim == 2  # Otherwise the graph does.
            if self._pools and any(module["type"].endswith("Dense") for module in self._settings("modules.json")):
                raise ValueError(
                    "its ONNX graph lacks the model's dense layer; export it with a sentence_embedding output"
                )
            self._chosen_pooling = self._allowed(pooling or self._own_pooling())

    def _own_pooling(self) -> str | None:
        return _pooling_in(self._settings(_POOLING)) if self._pools else None

    def _allowed(self, pooling: str | None) -> str | None:
        if pooling and not self._pools:
            raise ValueError("its graph does its own pooling; leave `pooling` out")
        if pooling not in (None, *_POOLINGS):
            raise ValueError(f"its pooling is {pooling!r}, not one of {', '.join(_POOLINGS)}")
        return pooling

    @cached_property
    def pooling(self) -> str | None:
        """The pooling in use; None if the graph does its own. Raises ModelError if none is given or declared."""
        if self._chosen_pooling or not self._pools:
            return self._chosen_pooling
        with self._failing_to("load"):
            if declared := self._allowed(_pooling_in(self._declared(_POOLING))):
                return declared
        raise ModelError(
            f"the model {self.name!r} declares no pooling; give `pooling` (--pooling) as its card says: "
            + ", ".join(_POOLINGS)
        )

    @cached_property
    def prompts(self) -> dict[str, str]:
        """What the model wants before a "query" and before a "document". An index puts them there by itself."""
        with self._failing_to("load"):
            settings = self._declared(hub.PROMPTS)
            prompts = settings.get("prompts") or {}
            default = prompts.get(settings.get("default_prompt_name"), "")
            document = prompts.get("document") or prompts.get("passage") or prompts.get("corpus")
            return {"query": prompts.get("query") or default, "document": document or default}

    def _declared(self, file: str) -> Any:
        """A file of sentence-transformers. An export on the Hub often leaves these with the model that it came from."""
        if not self._from_hub or (self._folder / file).exists():
            return self._settings(file)
        if self._settings("modules.json"):
            return hub.settings(self.name, file, self._folder.name)  # An older download may have left it out.
        origin = self._settings("config.json").get("_name_or_path") or ""
        return hub.settings(origin, file) if _HUB_NAME.fullmatch(origin) else {}

    def _with_pooling(self, pooling: str | None) -> "OnnxEmbedder":
        """The same model with an index's pooling. Release 0.1 stored none: it took the folder's own, or the mean."""
        same = copy(self)
        with self._failing_to("load"):
            same.pooling = self._allowed(pooling or self._own_pooling() or ("mean" if self._pools else None))
        return same

    def __call__(self, texts: Sequence[str], prompt: str = "") -> Floats:
        """An array with one row for each text, read with `prompt` before it. Raises ModelError if the model fails."""
        pooling = self.pooling
        with self._failing_to("run"):
            vectors, first = np.empty((len(texts), self.dimension), np.float32), self._first_pooled(prompt)
            for place, length, output in self._run(texts, prompt=prompt):
                vectors[place] = _POOLINGS[pooling](output[min(first, length - 1) : length]) if pooling else output
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-12)
        return vectors

    def _first_pooled(self, prompt: str) -> int:
        """Some models leave their prompt out of the pooling. Encoded alone, it has a closing token more."""
        if not prompt or self.pooling == "cls" or self._settings(_POOLING).get("include_prompt", True):
            return 0
        return len(self._tokenizer.encode(prompt)) - 1

    def passages(self, text: str, prompt: str = "") -> list[str]:
        """Pieces of the text that each fit the window after `prompt`, overlap by an eighth, and end between words."""
        with self._failing_to("run"):
            if self._fits(prompt + text):
                return [text]
            passages: list[str] = []
            start = 0
            while True:
                # The tokenizer gives no offsets, so search for the cut; only nearby, to keep the time linear.
                ahead = text[start : start + 12 * self.window]
                length = self._fitting_length(ahead, prompt)
                if start + length == len(text):
                    return [passage for passage in (*passages, ahead) if not passage.isspace()]
                length = _word_start(ahead, length)
                passages.append(ahead[:length])
                start += _word_start(ahead, length - length // 8)

    def _fits(self, text: str) -> bool:
        return len(self._tokenizer.encode(text, truncation=None)) <= self.window

    def _fitting_length(self, text: str, prompt: str) -> int:
        if self._fits(prompt + text):
            return len(text)
        if not self._fits(prompt + " " + prompt):
            raise ValueError(f"the prompt takes over half of the {self.window} tokens that it reads")
        return 1 + bisect_left(range(2, len(text)), True, key=lambda length: not self._fits(prompt + text[:length]))


class CrossEncoder(_Model):
    """Scores texts by reading each together with the query, up to `window` tokens a pair. Higher is better.

    Args:
        name_or_folder: A model's name on the Hugging Face Hub, or a folder with its ONNX export.
        threads: How many threads run the model; by default one for each core.

    Raises:
        ModelError: The model cannot be downloaded or loaded, or is of another kind.
    """

    _usual_window = 512

    def __init__(self, name_or_folder: str | PathLike[str], *, threads: int | None = None) -> None:
        super().__init__(name_or_folder, None, threads)
        with self._failing_to("load"):
            ((_, _, sample),) = self._run(["sample"], "sample")
            if sample.size != 1:
                raise ValueError(f"it gives {sample.size} numbers for a pair of texts, and a cross-encoder gives one")

    def __call__(self, query: str, texts: Sequence[str]) -> Floats:
        """How well each text answers the query, in the order of `texts`. Raises ModelError if the model fails."""
        with self._failing_to("run"):
            scores = np.empty(len(texts), np.float32)
            for place, _, output in self._run(texts, query):
                scores[place] = output.item()
        return scores


def _pooling_in(settings: Any) -> str | None:
    flags = [key for key, on in settings.items() if key.startswith("pooling_mode_") and on]
    flagged = "+".join(re.sub("^pooling_mode_|_tokens?$", "", flag) for flag in flags)
    return str(settings.get("pooling_mode") or flagged) or None


def _word_start(text: str, position: int) -> int:
    """The start of the word at `position`; or `position` itself, deep inside a long run without spaces."""
    space = _LAST_SPACE.match(text, position - position // 4, position)
    return space.end() if space else position
