# SPDX-License-Identifier: BSD-2-Clause
"""The page for a terminal."""

from __future__ import annotations

import textwrap
from typing import Iterator

from sections import Section, headline, sections
from summary import Summary
from units import printable

WIDTH = 100
INDENT = "  "


def wrap(sentence: str, indent: str) -> list[str]:
    return textwrap.wrap(
        printable(sentence),
        WIDTH,
        initial_indent=indent,
        subsequent_indent=indent,
        break_on_hyphens=False,
    )


def lines_of(section: Section) -> Iterator[str]:
    rows = [list(map(printable, row)) for row in section.rows]
    widths = [max(map(len, column)) for column in zip(*rows)]
    yield from ("", section.title)
    for row in rows:
        yield (INDENT + "  ".join(map(str.ljust, row, widths))).rstrip()
    for sentence in section.sentences:
        yield from wrap(sentence, INDENT)
    for setting, why in section.advice:
        yield from [INDENT + setting, *wrap(why, 2 * INDENT)] if setting else wrap(why, INDENT)


def render_text(job: Summary) -> str:
    lines = [line for section in sections(job) for line in lines_of(section)]
    return "\n".join([printable(headline(job)), *lines])
