"""Shards a matmul and an attention over two workers, checks both against NumPy, and prints plan and speed."""

import numpy as np
import numpy.typing as npt

import plait


def show(
    cluster: plait.Cluster, name: str, tensor: plait.Tensor, expected: npt.ArrayLike, operations: float
) -> None:
    print(cluster.explain(tensor))
    # The first run also ships the resident operands to the workers.
    error = np.linalg.norm(cluster.run(tensor) - expected) / np.linalg.norm(np.asarray(expected))
    if not error < 1e-5:
        raise SystemExit(f"{name} is wrong: its relative error is {error:.1e}")
    report = cluster.submit(tensor).report()
    seconds = report["seconds"]
    print(f"{name} matches NumPy to {error:.1e}")
    print(
        f"{seconds * 1e3:.0f} ms on {report['workers']} workers, {operations / seconds / 1e9:.0f} GFLOP/s\n"
    )


def main() -> None:
    random = np.random.default_rng(0)
    x, weights = random.standard_normal((2, 1536, 1536), np.float32)
    q, k, v = random.standard_normal((3, 8, 1024, 64), np.float32)

    scores = np.where(np.tri(1024, dtype=bool), q @ k.swapaxes(1, 2) / 8, -np.inf)
    powers = np.exp(scores - scores.max(-1, keepdims=True))
    attended = powers / powers.sum(-1, keepdims=True) @ v

    with plait.local(workers=2) as cluster:
        product = cluster.put(x) @ cluster.put(weights).T
        show(cluster, "matmul", product, x @ weights.T, 2 * 1536**3)
        attention = plait.attention(cluster.put(q), cluster.put(k), cluster.put(v), causal=True)
        show(cluster, "attention", attention, attended, 2 * 8 * 1024**2 * 64)


if __name__ == "__main__":
    main()
