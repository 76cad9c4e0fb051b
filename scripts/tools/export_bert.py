"""Export a BERT embedder or cross-encoder from the Hugging Face Hub to ONNX, without PyTorch.

    python scripts/tools/export_bert.py MODEL FOLDER

The tests use it for models that they can only get as safetensors, and compare its results with published ones.
The network is that of Devlin et al. (2019).
"""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import onnx
from huggingface_hub import snapshot_download
from safetensors.numpy import load_file

WEIGHTS = "model.safetensors"
SETTINGS = ["config*.json", "*_config.json", "tokenizer.json", "modules.json", "1_Pooling/config.json"]


class Graph:
    def __init__(self, weights, config):
        self.weights, self.config = weights, config
        self.nodes, self.constants = [], []

    def apply(self, operator, *inputs, **attributes):
        """Add a node and return its output's name. An input is such a name, or an array."""
        names = [given if isinstance(given, str) else self._constant(given) for given in inputs]
        self.nodes.append(onnx.helper.make_node(operator, names, [f"node{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def _constant(self, value):
        self.constants.append(onnx.numpy_helper.from_array(np.asarray(value), f"constant{len(self.constants)}"))
        return self.constants[-1].name

    def linear(self, name, x):
        return self.apply(
            "Add", self.apply("MatMul", x, self.weights[f"{name}.weight"].T), self.weights[f"{name}.bias"]
        )

    def normalized_sum(self, name, x, y):
        scale, bias = self.weights[f"{name}.LayerNorm.weight"], self.weights[f"{name}.LayerNorm.bias"]
        epsilon = self.config["layer_norm_eps"]
        return self.apply("LayerNormalization", self.apply("Add", x, y), scale, bias, epsilon=epsilon)

    def embeddings(self):
        def rows(kind, ids):
            return self.apply("Gather", self.weights[f"embeddings.{kind}_embeddings.weight"], ids)

        length = self.apply("Gather", self.apply("Shape", "input_ids"), np.int64(1))
        positions = self.apply("Range", np.int64(0), length, np.int64(1))
        tokens = self.apply("Add", rows("word", "input_ids"), rows("token_type", "token_type_ids"))
        return self.normalized_sum("embeddings", tokens, rows("position", positions))

    def attention(self, name, x, padding):
        heads = self.config["num_attention_heads"]

        def by_head(part, order):
            split = self.apply("Reshape", self.linear(f"{name}.self.{part}", x), np.int64([0, 0, heads, -1]))
            return self.apply("Transpose", split, perm=order)

        scores = self.apply("MatMul", by_head("query", [0, 2, 1, 3]), by_head("key", [0, 2, 3, 1]))
        scores = self.apply("Div", scores, np.float32((self.config["hidden_size"] / heads) ** 0.5))
        shares = self.apply("Softmax", self.apply("Add", scores, padding))
        mixed = self.apply("Transpose", self.apply("MatMul", shares, by_head("value", [0, 2, 1, 3])), perm=[0, 2, 1, 3])
        joined = self.apply("Reshape", mixed, np.int64([0, 0, -1]))
        return self.normalized_sum(f"{name}.output", self.linear(f"{name}.output.dense", joined), x)

    def output(self):
        """A score for each text if the model has a classifier, and otherwise a vector for each token."""
        mask = self.apply("Cast", "attention_mask", to=onnx.TensorProto.FLOAT)
        padding = self.apply("Unsqueeze", self.apply("Log", mask), np.int64([1, 2]))  # Minus infinity, or 0.
        x = self.embeddings()
        for layer in (f"encoder.layer.{number}" for number in range(self.config["num_hidden_layers"])):
            x = self.attention(f"{layer}.attention", x, padding)
            wide = self.apply("Gelu", self.linear(f"{layer}.intermediate.dense", x))
            x = self.normalized_sum(f"{layer}.output", self.linear(f"{layer}.output.dense", wide), x)
        if "classifier.weight" not in self.weights:
            return x
        first = self.apply("Gather", x, np.int64(0), axis=1)
        return self.linear("classifier", self.apply("Tanh", self.linear("pooler.dense", first)))


def export(model, folder):
    source = Path(snapshot_download(model, allow_patterns=[WEIGHTS, *SETTINGS]))
    config = json.loads((source / "config.json").read_bytes())
    if (config["model_type"], config.get("hidden_act")) != ("bert", "gelu"):
        sys.exit(f"{model} is not a plain BERT model")
    graph = Graph({name.removeprefix("bert."): value for name, value in load_file(source / WEIGHTS).items()}, config)
    inputs = [
        onnx.helper.make_tensor_value_info(name, onnx.TensorProto.INT64, ["texts", "tokens"])
        for name in ("input_ids", "token_type_ids", "attention_mask")
    ]
    output = onnx.helper.make_tensor_value_info(graph.output(), onnx.TensorProto.FLOAT, None)
    network = onnx.helper.make_graph(graph.nodes, model, inputs, [output], graph.constants)
    shutil.copytree(source, folder, ignore=shutil.ignore_patterns(WEIGHTS), dirs_exist_ok=True)
    onnx.save(
        onnx.helper.make_model(network, ir_version=9, opset_imports=[onnx.helper.make_opsetid("", 20)]),
        Path(folder) / "model.onnx",
    )
    return folder


if __name__ == "__main__":
    export(*sys.argv[1:]) if len(sys.argv) == 3 else sys.exit(__doc__)
