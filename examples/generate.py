"""Text generation from a Hugging Face checkpoint, on any number of workers and with no sharding hints.

    pip install huggingface_hub tokenizers
    python examples/generate.py "The capital of France is" --workers 2

The weights and the KV cache are resident, and each token is one prepared job. Activations are f32, and the
weights stay in the checkpoint's dtype unless they are quantized.
"""

import argparse
import json
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import snapshot_download
from huggingface_hub.errors import HFValidationError
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

import plait
from plait import Tensor

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


class Model(ABC):
    """What decoders share: resident weights, a KV cache, and one job for a run of tokens."""

    layers: int
    heads: int
    key_heads: int
    head_size: int
    longest: int

    def __init__(self, cluster: plait.Cluster, folder: Path, scheme: str | None) -> None:
        self.cluster = cluster
        self.config = json.loads((folder / "config.json").read_text())
        self.configure(self.config)
        index = folder / "model.safetensors.index.json"
        loaded = cluster.load(index if index.exists() else folder / "model.safetensors")
        assert isinstance(loaded, dict)
        self.weights: dict[str, Tensor] = {name.removeprefix("transformer."): loaded[name] for name in loaded}
        for name, weight in self.weights.items():
            if scheme and len(weight.shape) == 2:
                self.weights[name] = self.quantized(name, weight, scheme)
        self.make_cache()

    @abstractmethod
    def configure(self, config: dict[str, Any]) -> None: ...

    @abstractmethod
    def hidden_states(self, tokens: Tensor, positions: Tensor) -> Tensor: ...

    @abstractmethod
    def logits(self, x: Tensor) -> Tensor: ...

    def quantized(self, name: str, matrix: Tensor, scheme: str) -> Tensor:
        """Gives a resident, with blocks along the axis that the matrix's product sums over."""
        return self.cluster.keep(plait.quantize(matrix, scheme))

    def make_cache(self) -> None:
        """It is not durable, since the tokens can fill it again."""
        empty = plait.zeros((self.key_heads, 0, self.head_size), "f32")
        self.cache = [[self.cluster.keep(empty, durable=False) for _ in "kv"] for _ in range(self.layers)]
        self.length = 0
        self.step = self.cluster.prepare(self.best_token)

    def forget(self) -> None:
        """Empties the cache for another text. The step stays prepared."""
        try:
            for keys, values in self.cache:
                self.cluster.remove(keys, 0, None, axis=1)
                self.cluster.remove(values, 0, None, axis=1)
        except plait.Error as error:
            if error.code != "lost":
                raise
            self.make_cache()
        self.length = 0

    def best_token(self, tokens: Tensor, positions: Tensor) -> Tensor:
        return plait.top_k(self.logits(self.hidden_states(tokens, positions)[-1]), 1)[1]

    def split_heads(self, x: Tensor) -> Tensor:
        return x.reshape(x.shape[0], -1, self.head_size).transpose(1, 0, 2)

    def attend(self, layer: int, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        keys, values = self.cache[layer]
        self.cluster.append(keys, k, axis=1)
        self.cluster.append(values, v, axis=1)
        mixed = plait.attention(q, keys, values, causal=True, window=self.config.get("sliding_window"))
        return mixed.transpose(1, 0, 2).reshape(-1, self.heads * self.head_size)

    def generate(self, prompt: Sequence[int], count: int) -> Iterator[int]:
        """Greedy. If a worker dies and takes the cache with it, that is filled again."""
        tokens, is_refilling = list(prompt), False
        while len(tokens) < min(len(prompt) + count, self.longest + 1):
            try:
                best = self.step(np.array(tokens[self.length :]), np.arange(self.length, len(tokens)))
            except plait.Error as error:
                if error.code != "lost" or is_refilling:
                    raise
                print(f"\n[{error}; filling the cache again]", file=sys.stderr)
                self.make_cache()
                is_refilling = True
                continue
            self.length, is_refilling = len(tokens), False
            tokens.append(int(best[0]))
            yield tokens[-1]


class Llama(Model):
    def configure(self, config: dict[str, Any]) -> None:
        rope = config.get("rope_parameters") or config.get("rope_scaling") or {}
        if rope.get("rope_type", rope.get("type", "default")) != "default":
            sys.exit(f"this example has no scaled rope: {rope}")
        self.rope_base = rope.get("rope_theta", config.get("rope_theta", 10000))
        self.layers, self.heads = config["num_hidden_layers"], config["num_attention_heads"]
        self.key_heads = config.get("num_key_value_heads", self.heads)
        self.head_size = config.get("head_dim") or config["hidden_size"] // self.heads
        self.longest = config["max_position_embeddings"]

    def norm(self, x: Tensor, name: str) -> Tensor:
        return plait.rms_norm(x, self.weights[f"{name}.weight"], self.config["rms_norm_eps"])

    def linear(self, x: Tensor, name: str) -> Tensor:
        return plait.matmul(x, self.weights[f"{name}.weight"].T, bias=self.weights.get(f"{name}.bias"))

    def hidden_states(self, tokens: Tensor, positions: Tensor) -> Tensor:
        x = plait.take(self.weights["model.embed_tokens.weight"], tokens).astype("f32")
        for layer in range(self.layers):
            at = f"model.layers.{layer}"
            h = self.norm(x, f"{at}.input_layernorm")
            q, k, v = (self.split_heads(self.linear(h, f"{at}.self_attn.{part}_proj")) for part in "qkv")
            q, k = (plait.rope(part, positions, base=self.rope_base) for part in (q, k))
            x = x + self.linear(self.attend(layer, q, k, v), f"{at}.self_attn.o_proj")
            h = self.norm(x, f"{at}.post_attention_layernorm")
            h = plait.silu(self.linear(h, f"{at}.mlp.gate_proj")) * self.linear(h, f"{at}.mlp.up_proj")
            x = x + self.linear(h, f"{at}.mlp.down_proj")
        return x

    def logits(self, x: Tensor) -> Tensor:
        head = "lm_head" if "lm_head.weight" in self.weights else "model.embed_tokens"
        return self.linear(self.norm(x, "model.norm"), head)


class Gpt2(Model):
    def configure(self, config: dict[str, Any]) -> None:
        self.layers, self.heads, self.key_heads = config["n_layer"], config["n_head"], config["n_head"]
        self.head_size = config["n_embd"] // self.heads
        self.longest = config["n_positions"]

    def quantized(self, name: str, matrix: Tensor, scheme: str) -> Tensor:
        if not name.startswith("h."):
            # A few huge features in the last hidden state magnify any rounding of the embeddings.
            return matrix
        return self.cluster.keep(plait.quantize(matrix, scheme, axis=0))

    def norm(self, x: Tensor, name: str) -> Tensor:
        weight, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        return plait.layer_norm(x, weight, bias, self.config["layer_norm_epsilon"])

    def linear(self, x: Tensor, name: str, columns: slice = slice(None)) -> Tensor:
        weight, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        return plait.matmul(x, weight[:, columns], bias=bias[columns])

    def hidden_states(self, tokens: Tensor, positions: Tensor) -> Tensor:
        x = plait.take(self.weights["wte.weight"], tokens).astype("f32")
        x = x + plait.take(self.weights["wpe.weight"], positions)
        width = self.config["n_embd"]
        thirds = [slice(part * width, (part + 1) * width) for part in range(3)]
        for layer in range(self.layers):
            at = f"h.{layer}"
            h = self.norm(x, f"{at}.ln_1")
            q, k, v = (self.split_heads(self.linear(h, f"{at}.attn.c_attn", third)) for third in thirds)
            x = x + self.linear(self.attend(layer, q, k, v), f"{at}.attn.c_proj")
            h = plait.gelu(self.linear(self.norm(x, f"{at}.ln_2"), f"{at}.mlp.c_fc"), approximate="tanh")
            x = x + self.linear(h, f"{at}.mlp.c_proj")
        return x

    def logits(self, x: Tensor) -> Tensor:
        return self.norm(x, "ln_f") @ self.weights["wte.weight"].T


KINDS: dict[str, type[Model]] = {"llama": Llama, "mistral": Llama, "gpt2": Gpt2}


def find_checkpoint(name: str) -> Path:
    if Path(name).is_dir():
        return Path(name)
    try:
        return Path(
            snapshot_download(name, allow_patterns=["*.json", "*.safetensors"], ignore_patterns="*/*")
        )
    except (OSError, HFValidationError) as error:
        sys.exit(f"{name} is not a folder, and could not be fetched from the hub: {error}")


def load_model(cluster: plait.Cluster, folder: Path, scheme: str | None = None) -> Model:
    kind = json.loads((folder / "config.json").read_text())["model_type"]
    if kind not in KINDS:
        sys.exit(f"{folder} holds a {kind} model; this example knows {', '.join(KINDS)}")
    return KINDS[kind](cluster, folder, scheme)


def stream_text(model: Model, tokenizer: Tokenizer, prompt: str, count: int) -> None:
    tokens = tokenizer.encode(prompt).ids
    if not 0 < len(tokens) <= model.longest:
        sys.exit(f"the prompt has {len(tokens)} tokens; this model takes 1 to {model.longest}")
    ends = np.ravel(model.config.get("eos_token_id"))
    text = DecodeStream(tokens, skip_special_tokens=True)
    times = [time.perf_counter()]
    print(prompt, end="", flush=True)
    for token in model.generate(tokens, count):
        times.append(time.perf_counter())
        if token in ends:
            break
        print(text.step(tokenizer, token) or "", end="", flush=True)
    print()
    if len(times) > 2:
        rate = (len(times) - 2) / (times[-1] - times[1])
        print(f"[first token after {times[1] - times[0]:.2f} s, then {rate:.1f} a second]", file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(description="Continues a prompt with a Llama-style or GPT-2 model.")
    parser.add_argument("prompt")
    parser.add_argument("--model", default=DEFAULT_MODEL, help="a name on the hub, or a folder")
    parser.add_argument("--tokens", type=int, default=64, help="how many to make, at most")
    parser.add_argument("--quantize", metavar="SCHEME", help="such as int8 or int4")
    parser.add_argument("--workers", type=int)
    parser.add_argument("--threads", type=int, help="for each worker")
    parser.add_argument("--device")
    parser.add_argument("--memory", help="for each worker, such as 200M")
    parser.add_argument("--connect", metavar="ADDRESS", help="use that cluster instead of starting one")
    given = parser.parse_args()

    folder = find_checkpoint(given.model)
    try:
        with (
            plait.connect(given.connect)
            if given.connect
            else plait.local(given.workers, given.threads, given.device, given.memory)
        ) as cluster:
            model = load_model(cluster, folder, given.quantize)
            stream_text(
                model, Tokenizer.from_file(str(folder / "tokenizer.json")), given.prompt, given.tokens
            )
    except (plait.Error, FileNotFoundError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
