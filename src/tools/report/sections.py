# SPDX-License-Identifier: BSD-2-Clause
"""What the page says, as sections of tables and sentences, for text and HTML alike."""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any, Callable

from summary import Summary, gets_of
from units import count, counted, duration, percent, size

MOST_ROWS = 8
MISSES = {
    "miss_new": "the first use of a buffer",
    "miss_invalidated": "its pages had changed",
    "miss_evicted": "it had been evicted",
    "miss_unwatched": "shared or unwatched memory, which is not kept",
    "miss_rights": "other rights were needed",
    "miss_private": "it was not to be shared",
}


@dataclass
class Section:
    title: str
    rows: list[list[str]] = field(default_factory=list)
    sentences: list[str] = field(default_factory=list)
    has_heading: bool = False  # the first row is one
    # Each a setting, or None, and its reason.
    advice: list[tuple[str | None, str]] = field(default_factory=list)


def shortened(title: str, rows: list[list[str]]) -> Section:
    more = len(rows) - MOST_ROWS
    rest = [f"And {count(more)} more, which --json lists."] if more > 0 else []
    return Section(title, rows[:MOST_ROWS], rest)


def headline(job: Summary) -> str:
    ranks, hosts = counted(job["rank_count"], "rank"), counted(job["host_count"], "host")
    return f"{job['command']}: {ranks} on {hosts}, {duration(job['elapsed_s'])}"


def totals(job: Summary) -> Section:
    def in_all(seconds: float, what: str) -> str:
        return f"{duration(seconds)} in all, {duration(seconds / job['rank_count'])} a rank, {what}"

    peak = {name: size(value) for name, value in job["peak_pinned_bytes"].items()}
    rows = [
        ["Hits", f"{count(job['hits'])} of {counted(gets_of(job), 'get')}"],
        ["Time saved", in_all(job["saved_s"], "by a low estimate")],
        ["Time spent", in_all(job["spent_s"], "registering and deregistering")],
        [
            "Peak pinned",
            f"{peak['greatest_rank']} on a rank (median {peak['median_rank']}), "
            f"at most {peak['greatest_host']} on a host",
        ],
    ]
    if job["hit_rate"] is not None:
        rows[0][1] += f" ({percent(job['hit_rate'])})"
    if job["passed"]:
        reasons = list(job["passed"].items())[:MOST_ROWS]
        rows.append(["Passed through", ", ".join(f"{count(n)} {why}" for why, n in reasons)])
    return Section("What the cache did", rows)


def caches(job: Summary) -> Section:
    return shortened(
        "Caches",
        [
            [
                cache["name"],
                counted(gets_of(cache), "get"),
                f"{percent(cache['hits'] / gets_of(cache) if gets_of(cache) else None)} hits",
                f"monitor {', '.join(cache['monitors'])}",
            ]
            for cache in job["caches"]
        ],
    )


def misses(job: Summary) -> Section:
    counts, total = job["counts"], max(job["misses"], 1)
    names = sorted(filter(counts.get, MISSES), key=counts.get, reverse=True)
    rows = [[count(counts[name]), percent(counts[name] / total), MISSES[name]] for name in names]
    return Section("Why gets missed", rows)


def outliers(job: Summary) -> Section:
    rows = [[o["label"], o["host"], "; ".join(o["differences"])] for o in job["outliers"]]
    return shortened("Ranks that differ from the rest", rows)


def curve(sizing: dict[str, Any], key: str, show: Callable[[float], str]) -> list[list[str]]:
    """Up to the step after the one that is enough."""
    enough = sizing[f"enough_{key}"]
    mark = " enough at first" if sizing["traces_full"] else " enough"
    cells = [
        [show(point["limit"]), percent(point["hit_rate"]) + mark * (point["limit"] == enough)]
        for point in sizing[f"by_{key}"]
        if point["limit"] <= 2 * enough
    ]
    return cells[-MOST_ROWS:]


def limits(job: Summary) -> Section:
    section, sizing = Section("Hit rate at other limits", has_heading=True), job["sizing"]
    if not sizing:
        return section
    by_bytes, by_regions = curve(sizing, "bytes", size), curve(sizing, "regions", count)
    section.rows = [["REGCACHE_MAX_BYTES", "hits", "REGCACHE_MAX_REGIONS", "hits"]]
    section.rows += [a + b for a, b in zip_longest(by_bytes, by_regions, fillvalue=["", ""])]
    section.sentences = [
        f"From {count(sizing['traces_replayed'])} of {counted(sizing['traces'], 'trace')}, with "
        f"{count(sizing['gets'])} of the job's {counted(gets_of(job), 'get')}. Those hit "
        f"{percent(sizing['recorded_hit_rate'])} in the run, "
        f"{percent(sizing['replayed_hit_rate'])} in a replay at its limits, and "
        f"{percent(sizing['unlimited_hit_rate'])} with no limit."
    ]
    if sizing["traces_full"]:
        section.sentences.append(
            f"{counted(sizing['traces_full'], 'trace')} filled up, so only the start of the run is "
            "here. --trace-size gives regcache-run more room."
        )
    return section


def changes(job: Summary) -> Section:
    advice = [(each["setting"], each["why"]) for each in job["advice"]]
    return Section("What to change", sentences=[] if advice else ["Nothing."], advice=advice)


def sections(job: Summary) -> list[Section]:
    skipped = [[each["file"], each["why"]] for each in job["skipped"]]
    every = [
        totals(job),
        caches(job),
        misses(job),
        outliers(job),
        limits(job),
        Section("Warnings", sentences=job["warnings"]),
        shortened("Files that were skipped", skipped),
        changes(job),
    ]
    return [section for section in every if section.rows or section.sentences or section.advice]
