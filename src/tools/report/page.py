# SPDX-License-Identifier: BSD-2-Clause
"""The HTML page. It is built as a tree, so that no name can become markup."""

from __future__ import annotations

from statistics import median
from xml.etree.ElementTree import Element, tostring

from plot import Series, Show, add, plot
from sections import Section, headline, sections
from summary import Summary
from units import count, duration, percent, printable, short_count, size

MOST_COLUMNS = 200
STYLE = """
:root { color-scheme: light dark; font: 15px/1.45 system-ui, sans-serif }
body { max-width: 66rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h1 { font-size: 1.5rem } h2 { font-size: 1.1rem; margin: 1.6rem 0 .4rem }
th { text-align: left }
th, td { padding: .1rem 1.5rem .1rem 0; vertical-align: top; font-variant-numeric: tabular-nums }
code { display: block; font-weight: bold }
div { display: grid; grid-template-columns: repeat(auto-fill, minmax(19rem, 1fr)); gap: 1rem }
figure { margin: 0 } figcaption span { margin-left: .8rem; white-space: nowrap }
line { stroke: #8884 } text { fill: currentColor; font-size: 13px }
polyline { fill: none; stroke: currentColor; stroke-width: 2 } circle { fill: currentColor }
.series0 { color: #2b7bd6 } .series1 { color: #d9730d } .series2 { color: #1f9d6b }
"""


def add_section(body: Element, section: Section) -> None:
    add(body, "h2", section.title)
    table = add(body, "table") if section.rows else body
    for number, row in enumerate(section.rows):
        line = add(table, "tr")
        for cell in row:
            add(line, "th" if section.has_heading and not number else "td", printable(cell))
    for sentence in section.sentences:
        add(body, "p", printable(sentence))
    for setting, why in section.advice:
        paragraph = add(body, "p")
        if setting:
            add(paragraph, "code", setting)
        add(paragraph, "span", printable(why))


def plot_ranks(grid: Element, job: Summary, title: str, key: str, show: Show) -> None:
    """Many ranks share a column, which shows their extremes so that no single one is lost."""
    ranks = job["ranks"]
    each = -(-len(ranks) // MOST_COLUMNS)
    starts = range(0, len(ranks), each)
    columns = [[r[key] for r in ranks[at : at + each] if r[key] is not None] for at in starts]
    series = [Series("median", [median(some) if some else None for some in columns], False)]
    if each > 1:
        series.append(Series("most", [max(column, default=None) for column in columns]))
        series.append(Series("least", [min(column, default=None) for column in columns]))
    plot(grid, title, [ranks[at]["label"] for at in starts], series, show)


def add_plots(body: Element, job: Summary) -> None:
    add(body, "h2", "Over ranks")
    grid = add(body, "div")
    plot_ranks(grid, job, "Hit rate", "hit_rate", percent)
    plot_ranks(grid, job, "Time spent", "spent_s", duration)
    plot_ranks(grid, job, "Peak pinned", "peak_pinned_bytes", size)

    if steps := list(zip(job["timeline"], job["timeline"][1:])):
        add(body, "h2", "Over time, all ranks together")
        grid = add(body, "div")
        labels = [duration(now["s"]) for _, now in steps]
        for key in ("hits", "misses"):
            rates = [(now[key] - then[key]) / (now["s"] - then["s"]) for then, now in steps]
            plot(grid, f"{key.title()} a second", labels, [Series(key, rates)], short_count)
        pinned = [now["pinned_bytes"] for _, now in steps]
        plot(grid, "Pinned", labels, [Series("pinned", pinned)], size)

    if job["sizing"]:
        add(body, "h2", "Against the limits")
        grid = add(body, "div")
        for key, show in (("bytes", size), ("regions", count)):
            points = job["sizing"][f"by_{key}"]
            labels = [show(point["limit"]) for point in points]
            series = [Series("hits", [point["hit_rate"] for point in points])]
            plot(grid, f"Hit rate by REGCACHE_MAX_{key.upper()}", labels, series, percent)


def render_html(job: Summary) -> str:
    title = printable(headline(job))
    html = Element("html", lang="en")
    head = add(html, "head")
    add(head, "meta", charset="utf-8")
    add(head, "meta", name="viewport", content="width=device-width, initial-scale=1")
    add(head, "title", f"regcache: {title}")
    add(head, "style", STYLE)
    body = add(html, "body")
    add(body, "h1", title)
    for section in sections(job):
        add_section(body, section)
    add_plots(body, job)
    # In ASCII, with references for the rest, so that it is right in any locale.
    return "<!DOCTYPE html>\n" + tostring(html, method="html").decode("ascii")
