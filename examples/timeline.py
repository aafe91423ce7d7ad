"""Traces a transformer layer on two workers, and draws the trace. This made the picture in docs/operating.md.

Usage: timeline.py TRACE.json PICTURE.svg
"""

import html
import json
import sys
from pathlib import Path
from typing import Any

import numpy as np

import plait

COLOURS = {
    "kernel": "#7fb3e0",
    "transfer": "#8fd19e",
    "collective": "#f2a65a",
    "wait": "#d9d9d9",
    "job": "#cdbfe6",
}
WIDTH, MARGIN, LANE, BAR, LETTER = 900, 90, 46, 19, 6.2


def trace_layer(path: Path) -> None:
    random = np.random.default_rng(0)
    x = random.standard_normal((4, 2048, 64), np.float32)
    with plait.local(workers=2, threads=1, device="cpu") as cluster:
        up, down = (
            cluster.put(random.standard_normal(shape, np.float32)) for shape in [(256, 768), (768, 256)]
        )
        mixed = plait.attention(x, x, x, causal=True, split="ring").transpose(1, 0, 2).reshape(2048, 256)
        y = plait.matmul(plait.gelu(plait.matmul(mixed, up, split="n")), down, split="k")
        for _ in range(3):  # the first runs place the weights, and touch fresh memory
            cluster.run(y, trace=path)


def label(x: float, y: float, words: str) -> str:
    return f'<text x="{x:.1f}" y="{y}">{html.escape(words)}</text>'


def bar(x: float, y: float, width: float, category: str) -> str:
    colour = COLOURS.get(category, COLOURS["job"])
    place = f'x="{x:.1f}" y="{y}" width="{width:.1f}" height="{BAR}"'
    return f'<rect {place} fill="{colour}" stroke="#fff" stroke-width=".4"/>'


def draw_lane(slices: list[dict[str, Any]], top: int, scale: float) -> list[str]:
    """A slice that lies within another goes below it, as in Perfetto."""
    shapes = []
    outer_end = 0.0
    for each in sorted(slices, key=lambda each: (each["ts"], -each["dur"])):
        is_inner = each["ts"] + each["dur"] / 2 < outer_end
        outer_end = max(outer_end, each["ts"] + each["dur"])
        x, y, width = MARGIN + each["ts"] * scale, top + BAR * is_inner, each["dur"] * scale
        shapes.append(bar(x, y, width, each["cat"]))
        if width > LETTER * len(each["name"]):
            shapes.append(label(x + 3, y + 13, each["name"]))
    return shapes


def draw(events: list[dict[str, Any]]) -> str:
    lanes = {event["tid"]: event["args"]["name"] for event in events if event["name"] == "thread_name"}
    slices = [event for event in events if event["ph"] == "X"]
    microseconds = max(each["ts"] + each["dur"] for each in slices)
    scale = (WIDTH - MARGIN - 10) / microseconds
    ticks = np.linspace(0, microseconds, 6, endpoint=False)
    shapes = [label(MARGIN + tick * scale, 14, f"| {tick / 1000:.1f} ms") for tick in ticks]
    for row, (number, name) in enumerate(lanes.items()):
        top = 24 + row * LANE
        shapes.append(label(6, top + 13, name.split(" (")[0]))
        shapes += draw_lane([each for each in slices if each["tid"] == number], top, scale)
    bottom = 24 + len(lanes) * LANE
    for column, category in enumerate(COLOURS):
        x = MARGIN + column * 100
        shapes += [bar(x, bottom, BAR, category), label(x + BAR + 4, bottom + 13, category)]
    size = f'width="{WIDTH}" height="{bottom + BAR + 6}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="11">'
    return "\n".join([head, f'<rect {size} fill="#fff"/>', *shapes, "</svg>\n"])


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    trace, picture = map(Path, sys.argv[1:])
    trace_layer(trace)
    picture.write_text(draw(json.loads(trace.read_text())["traceEvents"]))
