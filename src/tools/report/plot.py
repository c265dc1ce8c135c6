# SPDX-License-Identifier: BSD-2-Clause
"""Plots as inline SVG, so that the page needs no script and the tool no package."""

from __future__ import annotations

from dataclasses import dataclass
from math import ceil, floor, log2, log10
from typing import Callable
from xml.etree.ElementTree import Element, SubElement

from units import percent, short_count, size

WIDTH, HEIGHT = 480, 210
LEFT, RIGHT, TOP, BOTTOM = 72, 440, 12, 186
MOST_DOTS = 40
TICKS = 4

Show = Callable[[float], str]


@dataclass
class Series:
    name: str
    values: list[float | None]  # None leaves a point out
    joined: bool = True  # else only where there are too many for dots


def add(parent: Element, tag: str, text: str | None = None, **attributes: object) -> Element:
    """The library escapes the text and the attributes. `css` is the class."""
    names = {name: "class" if name == "css" else name.replace("_", "-") for name in attributes}
    child = SubElement(parent, tag, {names[name]: str(value) for name, value in attributes.items()})
    child.text = text
    return child


def round_top(greatest: float, show: Show) -> float:
    """The least at which the ticks are round numbers."""
    if show is percent:
        return 1
    least_step = greatest / TICKS or 1
    if show is size:
        return float(TICKS * 2 ** ceil(log2(least_step)))
    decade = 10.0 ** floor(log10(max(least_step, 1) if show is short_count else least_step))
    return TICKS * next(n * decade for n in (1, 2, 5, 10) if n * decade >= least_step)


def plot(parent: Element, title: str, labels: list[str], series: list[Series], show: Show) -> None:
    """The labels are evenly spaced, and each series has a value for each."""
    top = round_top(max(value or 0 for each in series for value in each.values), show)
    last = len(labels) - 1

    def x_of(index: int) -> float:
        return round(LEFT + (RIGHT - LEFT) * (index / last if last else 0.5), 1)

    def y_of(value: float) -> float:
        return round(BOTTOM - (BOTTOM - TOP) * value / top, 1)

    figure = add(parent, "figure")
    caption = add(figure, "figcaption", title)
    svg = add(figure, "svg", viewBox=f"0 0 {WIDTH} {HEIGHT}", role="img", aria_label=title)
    for value in (top * tick / TICKS for tick in range(TICKS + 1)):
        add(svg, "line", x1=LEFT, x2=RIGHT, y1=y_of(value), y2=y_of(value))
        add(svg, "text", show(value), x=LEFT - 6, y=y_of(value) + 4, text_anchor="end")
    for index in sorted({last * tick // TICKS for tick in range(TICKS + 1)}):
        add(svg, "text", labels[index], x=x_of(index), y=HEIGHT - 6, text_anchor="middle")
    for number, each in enumerate(series):
        css = f"series{number}"
        points = [(i, value) for i, value in enumerate(each.values) if value is not None]
        if each.joined or len(points) > MOST_DOTS:
            line = " ".join(f"{x_of(index)},{y_of(value)}" for index, value in points)
            add(svg, "polyline", css=css, points=line)
        for index, value in points if len(points) <= MOST_DOTS else []:
            dot = add(svg, "circle", css=css, cx=x_of(index), cy=y_of(value), r=3)
            add(dot, "title", f"{labels[index]}: {show(value)}")
        if len(series) > 1:
            add(caption, "span", each.name, css=css)
