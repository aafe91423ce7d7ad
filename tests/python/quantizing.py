"""Quantization by its definition, in f64, and readers of the stored form that share no code with plait."""

import json

import numpy as np

# The bits, the lowest code and the highest.
SCHEMES = {
    "int8": (8, -127, 127),
    "int8_asym": (8, -128, 127),
    "uint8": (8, 0, 255),
    "int4": (4, -7, 7),
    "uint4": (4, 0, 15),
    "int16": (16, -32767, 32767),
    "uint16": (16, 0, 65535),
    "binary": (1, 0, 1),
}


def is_asymmetric(scheme):
    return scheme == "int8_asym" or scheme.startswith("u")


def by_block(reduce, x, scheme, block, axis):
    """For each element, a figure of the block in which it lies."""
    x = np.moveaxis(np.asarray(x, np.float64), axis, -1)
    figures = np.zeros_like(x)
    if block is None:
        block = 32 if SCHEMES[scheme][0] <= 4 else "row"
    if block == "tensor" and x.size:
        figures[...] = reduce(x, axis=None)
    elif x.size:
        length = x.shape[-1] if block == "row" else block
        for start in range(0, x.shape[-1], length):
            figures[..., start : start + length] = reduce(x[..., start : start + length], axis=-1)[..., None]
    return np.moveaxis(figures, -1, axis)


def step(x, scheme, block, axis):
    """The distance between neighbouring values, for each element."""
    _, lowest, highest = SCHEMES[scheme]
    if is_asymmetric(scheme):
        return by_block(np.ptp, x, scheme, block, axis) / (highest - lowest)
    return by_block(np.max, np.abs(np.asarray(x, np.float64)), scheme, block, axis) / highest


def unpack(tensors, name, entry):
    """The values of a stored tensor, from its parts and its entry in the metadata."""
    bits, lowest, _ = SCHEMES[entry["scheme"]]
    size = entry["shape"][entry["axis"]]
    codes = tensors[f"{name}.codes"]
    if bits == 1:
        codes = 2 * np.unpackbits(codes, axis=-1, bitorder="little").astype(int) - 1
    elif bits == 4:
        pairs = np.stack([codes % 16, codes // 16], axis=-1).astype(int)
        codes = pairs.reshape(*codes.shape[:-1], 2 * codes.shape[-1])
        codes = np.where(codes > 7, codes - 16, codes) if lowest < 0 else codes
    blocks = np.arange(size) // (entry["block"] or max(size, 1))
    values = codes[..., :size].astype(np.float64)
    if is_asymmetric(entry["scheme"]):
        values -= tensors[f"{name}.zero_points"][..., blocks]
    return np.moveaxis(values * tensors[f"{name}.scales"][..., blocks], -1, entry["axis"])


def open_file(path):
    """The tensors as the safetensors package reads them, and plait's metadata."""
    from safetensors import safe_open

    with safe_open(path, "np") as file:
        listed = json.loads((file.metadata() or {}).get("plait.quantization", "null"))
        return {name: file.get_tensor(name) for name in list(file.keys())}, listed
