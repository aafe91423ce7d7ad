"""The packages that only the benchmark needs."""

from __future__ import annotations

import importlib
import importlib.metadata
from typing import Any

from .errors import BenchError

PEERS = ("torch", "onnxruntime", "numpy", "dask", "transformers")
_HELPERS = ("distributed", "onnx", "threadpoolctl", "matplotlib")


def load(module: str) -> Any:
    return importlib.import_module(module)


def peer_versions() -> dict[str, str]:
    """Fails if any package is missing: a ratio to the best of fewer peers would flatter plait."""
    versions, missing = {}, []
    for package in (*PEERS, *_HELPERS):
        try:
            versions[package] = importlib.metadata.version(package)
        except importlib.metadata.PackageNotFoundError:
            missing.append(package)
    if missing:
        raise BenchError(f"these packages are missing: {' '.join(missing)}; `make bench` installs them")
    return {package: versions[package] for package in PEERS}
