"""Causal attention over a sequence whose operands fit on no one worker.

Each worker holds a part of the queries, and the keys and values go round in a ring. Nothing here asks for
that: it is the only plan that fits.
"""

import argparse

import numpy as np

import plait

FEATURES = 64


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--length", type=int, default=32768)
    parser.add_argument("--workers", type=int, default=8)
    given = parser.parse_args()

    random = np.random.default_rng(0)
    q = random.standard_normal((1, given.length, FEATURES), np.float32)
    k, v = random.standard_normal((2, 1, given.length, FEATURES), np.float32)
    operands = q.nbytes + k.nbytes + v.nbytes
    budget = operands * 2 // 3
    print(
        f"{operands / 1e6:.1f} MB of operands, and {budget / 1e6:.1f} MB on each of {given.workers} workers"
    )

    with plait.local(workers=given.workers, threads=1, memory=budget) as cluster:
        attention = plait.attention(q, k, v, causal=True)
        print(cluster.explain(attention))
        job = cluster.submit(attention)
        out = job.result()
        print(f"{job.report()['seconds']:.2f} s, with collectives {job.report()['collectives']}")

    scores = k[0].astype(np.float64) @ q[0, -1] / np.sqrt(FEATURES)
    weights = np.exp(scores - scores.max())
    np.testing.assert_allclose(out[0, -1], weights @ v[0] / weights.sum(), atol=1e-5)
    print("the last row matches NumPy")


if __name__ == "__main__":
    main()
