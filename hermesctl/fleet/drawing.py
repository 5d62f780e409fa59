"""Run as a child process: a chart's name and its JSON in, a PNG in base64 out."""

import base64
import io
import json
import math
import sys
from typing import Any

from PIL import Image, ImageDraw, ImageFont

_WIDTH, _LEFT, _RIGHT = 1080, 60, 1010
_AXIS, _TOP, _BOTTOM = 130, 110, 550  # of the usage chart
_INK, _FAINT, _GRID, _BLUE, _PALE = "#1f2328", "#59636e", "#e4e7eb", "#0072b2", "#9fcbe6"
_COLOURS = (_BLUE, "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#8c959f")  # colour-blind safe


def usage(title: str, labels: list[str], series: list[tuple[str, list[int]]]) -> Image.Image:
    """Stacked bars, one for each label, in type large enough for a phone."""
    image, pen, font = _page(title, 720)
    stacks = list(zip(*(counts for _, counts in series), strict=True))
    tallest = max(1, *map(sum, stacks))
    step = _round_step(tallest / 5)
    top = math.ceil(tallest / step) * step

    def height(count: int) -> float:
        return _BOTTOM - (_BOTTOM - _TOP) * count / top

    for count in range(0, top + 1, step):
        pen.line((_AXIS, height(count), _RIGHT, height(count)), _GRID, 2)
        label = f"{count // 1000}k" if count and step >= 1000 else str(count)
        pen.text((_AXIS - 16, height(count)), label, _FAINT, font, "rm")
    slot = (_RIGHT - _AXIS) / len(labels)
    for index, (label, stack) in enumerate(zip(labels, stacks, strict=True)):
        middle, below = _AXIS + slot * (index + 0.5), 0
        for colour, count in zip(_COLOURS, stack, strict=False):
            if count:
                box = (
                    middle - slot * 0.38,
                    height(below + count),
                    middle + slot * 0.38,
                    height(below),
                )
                pen.rectangle(box, colour)
                below += count
        if index % math.ceil(len(labels) / 11) == 0:
            pen.text((middle, _BOTTOM + 12), label, _FAINT, font, "ma")
    for index, (colour, (name, _)) in enumerate(zip(_COLOURS, series, strict=False)):
        x, y = _LEFT + index % 3 * 330, 630 + index // 3 * 46
        pen.rectangle((x, y - 12, x + 24, y + 12), colour)
        while font.getlength(name) > 280:
            name = name.removesuffix("...")[:-1] + "..."
        pen.text((x + 36, y), name, _INK, font, "lm")
    return image


def scores(rows: list[dict[str, Any]]) -> Image.Image:
    """For each backend a bar and its interval, with the time and tokens of a task."""
    image, pen, font = _page("Pass rate, with its 95% interval", 190 + 160 * len(rows))

    def across(share: float) -> float:
        return _LEFT + (_RIGHT - _LEFT) * share

    for percent in range(0, 101, 25):
        pen.text((across(percent / 100), image.height - 60), f"{percent}%", _FAINT, font, "ma")
    for index, row in enumerate(rows):
        top, low, high = 110 + 160 * index, across(row["low"]), across(row["high"])
        pen.text((_LEFT, top), row["title"][:52], _INK, ImageFont.load_default(32))
        pen.text((_LEFT, top + 42), row["note"], _FAINT, font)
        pen.rectangle((_LEFT, top + 84, _RIGHT, top + 132), _GRID)
        pen.rectangle((_LEFT, top + 84, across(row["rate"]), top + 132), _PALE)
        pen.line((low, top + 108, high, top + 108), _BLUE, 5)
        for end in (low, high):
            pen.line((end, top + 94, end, top + 122), _BLUE, 5)
    return image


def rewards(values: list[float]) -> Image.Image:
    image, pen, font = _page("Mean reward, by training step", 680)
    left, top, bottom = _LEFT + 60, 120, 590
    for share in (0, 0.25, 0.5, 0.75, 1):
        height = bottom - (bottom - top) * share
        pen.line((left, height, _RIGHT, height), _GRID, 2)
        pen.text((left - 16, height), f"{share:g}", _FAINT, font, "rm")
    slot = (_RIGHT - left) / max(len(values) - 1, 1)
    points = [(left + slot * i, bottom - (bottom - top) * value) for i, value in enumerate(values)]
    pen.line(points, _BLUE, 4)
    for index in range(0, len(points), len(points) // 10 + 1):
        x, y = points[index]
        pen.ellipse((x - 7, y - 7, x + 7, y + 7), _BLUE)
        pen.text((x, bottom + 16), str(index + 1), _FAINT, font, "ma")
    return image


def _page(title: str, height: int) -> tuple[Image.Image, ImageDraw.ImageDraw, Any]:
    image = Image.new("RGB", (_WIDTH, height), "white")
    pen = ImageDraw.Draw(image)
    pen.text((_LEFT, 30), title, _INK, ImageFont.load_default(40))
    return image, pen, ImageFont.load_default(28)


def _round_step(least: float) -> int:
    """The first of 1, 2, 5, 10, 20… that is large enough."""
    steps = (digit * int(10**power) for power in range(20) for digit in (1, 2, 5))
    return next(step for step in steps if step >= least)


if __name__ == "__main__":
    charts: dict[str, Any] = {"usage": usage, "scores": scores, "rewards": rewards}
    png = io.BytesIO()
    charts[sys.argv[1]](**json.load(sys.stdin)).save(png, "PNG", compress_level=3)
    print(base64.b64encode(png.getvalue()).decode())
