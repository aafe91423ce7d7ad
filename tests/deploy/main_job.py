"""The job that every deployment must run: a matmul and an attention in which all workers exchange."""

import json

import numpy as np

import plait

JOB = {
    "inputs": [{"name": name, "file": f"inputs.npz:{name}"} for name in "abqkv"],
    "nodes": [
        {"op": "matmul", "inputs": ["a", "b"], "outputs": ["product"], "attributes": {"split": "k"}},
        {
            "op": "attention",
            "inputs": ["q", "k", "v"],
            "outputs": ["attended"],
            "attributes": {"split": "keys"},
        },
    ],
    "outputs": [{"name": name, "file": f"{name}.npy"} for name in ("product", "attended")],
}


def draw(seed):
    shapes = {"a": (67, 301), "b": (301, 45), "q": (4, 33, 32), "k": (4, 211, 32), "v": (4, 211, 32)}
    random = np.random.default_rng(seed)
    return {name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()}


def check(inputs, product, attended):
    a, b, q, k, v = (inputs[name].astype(np.float64) for name in "abqkv")
    weights = np.exp(q @ k.swapaxes(1, 2) / np.sqrt(q.shape[-1]))
    for found, expected in (product, a @ b), (attended, weights / weights.sum(-1, keepdims=True) @ v):
        assert found.shape == expected.shape
        assert np.linalg.norm(found - expected) < 1e-5 * np.linalg.norm(expected)


def write_files(folder):
    """Any user may write the outputs."""
    folder.mkdir(parents=True, exist_ok=True)
    folder.chmod(0o777)
    (folder / "job.json").write_text(json.dumps(JOB))
    np.savez(folder / "inputs.npz", **draw(0))
    return folder


def check_files(folder):
    check(draw(0), np.load(folder / "product.npy"), np.load(folder / "attended.npy"))


def run_and_check(client, seed=0):
    """Gives its report."""
    inputs = draw(seed)
    a, b, q, k, v = inputs.values()
    future = client.submit(plait.matmul(a, b, split="k"), plait.attention(q, k, v, split="keys"))
    check(inputs, *future.result(120))
    return future.report()
