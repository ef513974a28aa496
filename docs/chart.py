#!/usr/bin/env python3
"""Draws performance.svg from the CPU table in performance.md."""

import re
from html import escape
from pathlib import Path

HEADING = "| CPU as a ratio to HAProxy |"
COLOURS = ["#0b6bcb", "#8a94a0", "#c9ced6"]
WIDTH, LEFT, TOP, BAR, GAP = 760, 190, 48, 16, 14
# Pixels for HAProxy's cost. Longer bars are cut off, so that the point selects stay readable.
UNIT, LONGEST = 100, 4.5


def read_table(page: str) -> list[list[str]]:
    lines = page[page.index(HEADING) :].split("\n\n")[0].splitlines()
    return [[cell.strip() for cell in line.strip("|").split("|")] for line in lines if "---" not in line]


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:g}" y="{y:g}" text-anchor="{anchor}">{escape(words)}</text>'


def box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:g}" y="{y:g}" width="{width:g}" height="{height:g}" fill="{colour}"/>'


def draw(table: list[list[str]]) -> str:
    (title, *proxies), *rows = table
    step = len(proxies) * BAR + GAP
    height = TOP + len(rows) * step + 16
    parts = [box(0, 0, WIDTH, height, "white"), text(12, 24, f"{title} (lower is better)")]
    parts += [
        box(LEFT + UNIT, TOP - 6, 1, len(rows) * step, "#444"),
        text(LEFT + UNIT, height - 8, "HAProxy", "middle"),
    ]
    for index, proxy in enumerate(proxies):
        parts += [box(420 + index * 110, 13, 12, 12, COLOURS[index]), text(438 + index * 110, 24, proxy)]
    for row, (workload, *figures) in enumerate(rows):
        parts.append(text(LEFT - 10, TOP + row * step + (step - GAP) / 2 + 4, workload, "end"))
        for index, figure in enumerate(figures):
            ratio = float(figure) if re.fullmatch(r"[\d.]+", figure) else 0
            length, y = min(ratio, LONGEST) * UNIT, TOP + row * step + index * BAR
            parts.append(box(LEFT, y, length, BAR - 2, COLOURS[index]))
            parts.append(text(LEFT + length + 6, y + 12, figure + (" (bar cut off)" if ratio > LONGEST else "")))
    size = f'width="{WIDTH}" height="{height}" font-family="sans-serif" font-size="13"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size}>', *parts, "</svg>\n"])


if __name__ == "__main__":
    page = Path(__file__).with_name("performance.md")
    page.with_suffix(".svg").write_text(draw(read_table(page.read_text(encoding="utf-8"))), encoding="utf-8")
