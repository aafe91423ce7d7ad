"""Attention, beside each backend of PyTorch's scaled_dot_product_attention that is quick at the case."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from .device import Device, Kind
from .harness import NAMES, Call, Case, normal, relative_error

PEERS = {
    "cuDNN": SDPBackend.CUDNN_ATTENTION,
    "flash": SDPBackend.FLASH_ATTENTION,
    "efficient": SDPBackend.EFFICIENT_ATTENTION,
}
CHECKED_QUERIES = 128  # the f64 reference stores its scores, so it takes a sample
MEMORY_BOUND_QUERIES = 16
SHOWN_SHARE = 0.9  # of a mask, at random: no tile is wholly hidden or wholly shown


@dataclass(frozen=True)
class Attention:
    batch: int
    heads: int
    key_heads: int
    queries: int
    keys: int
    depth: int
    causal: bool = False  # with as many queries as keys
    masked: bool = False
    dtype: torch.dtype = torch.bfloat16

    def name(self) -> str:
        heads = f"{self.heads}" if self.heads == self.key_heads else f"{self.heads}/{self.key_heads}"
        lengths = f"S{self.keys}" if self.queries == self.keys else f"Sq{self.queries} Skv{self.keys}"
        options = " causal" * self.causal + " masked" * self.masked
        return f"attention {NAMES[self.dtype]} B{self.batch} H{heads} {lengths} D{self.depth}{options}"

    def inputs(self) -> list[Tensor]:
        q = normal(self.dtype, self.batch, self.heads, self.queries, self.depth)
        k, v = (normal(self.dtype, self.batch, self.key_heads, self.keys, self.depth) for _ in range(2))
        if not self.masked:
            return [q, k, v]
        return [q, k, v, torch.rand(self.batch, 1, self.queries, self.keys, device="cuda") < SHOWN_SHARE]

    def prepare(
        self, device: Device, out: Tensor, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None = None
    ) -> Call:
        operands = [out, None, q, k, v, None if mask is None else mask.expand(-1, self.heads, -1, -1)]
        return device.prepare(Kind.ATTENTION, operands, 1 / math.sqrt(self.depth), 0.0, int(self.causal))

    def error(self, out: Tensor, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None = None) -> float:
        if not out.isfinite().all():
            return math.inf
        rows = torch.randperm(self.queries, device="cuda")[:CHECKED_QUERIES]
        grouped = q[:, :, rows].double().reshape(self.batch, self.key_heads, -1, self.depth)
        scores = (grouped @ k.double().mT / math.sqrt(self.depth)).view(self.batch, self.heads, -1, self.keys)
        if self.causal:
            scores.masked_fill_(torch.arange(self.keys, device="cuda") > rows[:, None], -math.inf)
        if mask is not None:
            scores.masked_fill_(~mask[:, :, rows], -math.inf)
        reference = scores.softmax(-1).view(self.batch, self.key_heads, -1, self.keys) @ v.double()
        return relative_error(out[:, :, rows], reference.view(self.batch, self.heads, -1, self.depth))

    def operations(self) -> float:
        if self.queries <= MEMORY_BOUND_QUERIES:
            return 0
        pairs = self.queries * self.keys / (2 if self.causal else 1)
        return 4 * self.batch * self.heads * pairs * self.depth

    def case(self, peer_name: str) -> Case:
        def peer(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None = None) -> Tensor:
            with sdpa_kernel(PEERS[peer_name]):
                return functional.scaled_dot_product_attention(
                    q, k, v, mask, is_causal=self.causal, enable_gqa=self.heads != self.key_heads
                )

        name = f"{self.name()} ({peer_name})"
        return Case(name, self.inputs, peer, self.prepare, self.operations(), error=self.error)


def unmasked_halves() -> Iterator[Attention]:
    for causal in (False, True):
        yield Attention(1, 16, 16, 16384, 16384, 128, causal)
        yield Attention(16, 16, 16, 1024, 1024, 128, causal)
        yield Attention(2, 32, 32, 8192, 8192, 64, causal)
        yield Attention(2, 8, 8, 8192, 8192, 256, causal)
    yield Attention(1, 16, 16, 16384, 16384, 128, dtype=torch.float16)
    yield Attention(1, 32, 8, 4096, 4096, 128, causal=True)
    yield Attention(1, 32, 8, 1, 8192, 128)
    yield Attention(1, 32, 8, 1, 131072, 128)
    yield Attention(32, 32, 8, 1, 4096, 128)
    yield Attention(8, 32, 8, 4, 8192, 128)


def cases() -> Iterator[Case]:
    for attention in unmasked_halves():
        yield attention.case("cuDNN")
        yield attention.case("flash")
    yield Attention(2, 16, 16, 4096, 4096, 128, masked=True).case("cuDNN")
    # This peer builds f32 products out of three TF32 ones, on tensor cores.
    yield Attention(1, 16, 16, 4096, 4096, 128, dtype=torch.float32).case("efficient")
    yield Attention(4, 32, 32, 1, 4096, 128, dtype=torch.float32).case("efficient")
