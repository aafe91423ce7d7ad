"""What examples/decode.c must print."""

import numpy as np


def rotate(x, position):
    angles = position * 10000.0 ** (-np.arange(8) / 8)
    turned = (x[:, :8] + 1j * x[:, 8:]) * np.exp(1j * angles)
    return np.hstack([turned.real, turned.imag])


def decoded_tokens():
    weights = np.sin(np.outer(np.arange(64), np.arange(192))) / 8
    token = np.r_[1.0, 2, 3, np.zeros(61)]
    keys, values = [], []
    for position in range(12):
        q, k, v = (token @ weights).reshape(3, 4, 16)
        keys, values = [*keys[-7:], rotate(k, position)], [*values[-7:], v]
        scores = np.exp(np.einsum("hd,shd->hs", rotate(q, position), keys) / 4)
        token = token + np.einsum("hs,shd->hd", scores / scores.sum(1, keepdims=True), values).ravel()
        yield token[:3]


def check_decoded(output):
    printed = [[float(number) for number in line.split()[2:5]] for line in output.splitlines()]
    np.testing.assert_allclose(printed, list(decoded_tokens()), atol=1e-3)
