# SPDX-License-Identifier: BSD-2-Clause
"""The whole job as the JSON output has it. The text and the HTML page are made from this."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import asdict
from statistics import median
from typing import Any, Dict

from advice import advise
from job import Rank, add_up, find_outliers, hit_rate
from reader import COUNTERS, Cache
from sizing import Sizing
from units import counted

Summary = Dict[str, Any]
MOST_NAMED = 6


def name_some(labels: list[str], total: int) -> str:
    return ", ".join(labels[:MOST_NAMED]) + (", ..." if total > MOST_NAMED else "")


def settings_of(rank: Rank) -> frozenset[tuple[str, str]]:
    return frozenset(rank.processes[0].settings.items())


def find_warnings(ranks: list[Rank]) -> list[str]:
    def about(those: list[Rank], what: str) -> list[str]:
        names = name_some([rank.label for rank in those], len(those))
        return [f"{counted(len(those), 'rank')} {what}: {names}."] if those else []

    expected = max(process.ranks or 0 for rank in ranks for process in rank.processes)
    present = {rank.number for rank in ranks if rank.number is not None and rank.number < expected}
    warnings = []
    if present and len(present) < expected:
        looked_at = range(min(expected, len(present) + MOST_NAMED))
        absent = [f"rank {number}" for number in looked_at if number not in present]
        warnings.append(
            f"{expected - len(present):,} of {counted(expected, 'rank')} left no report: "
            f"{name_some(absent, expected - len(present))}. Did they run under regcache-run, "
            "and can their nodes write to the folder?"
        )
    warnings += about(
        [rank for rank in ranks if rank.used and not rank.finished],
        "had not ended at the last write (killed, or still running), and may have done more",
    )
    warnings += about(
        [rank for rank in ranks if len(rank.processes) > 1],
        "had several processes, which are added up (give each run a folder of its own)",
    )
    if any(rank.used for rank in ranks):
        warnings += about([rank for rank in ranks if not rank.used], "never used the cache")
    warnings += about(
        [rank for rank in ranks if any(process.caches_left_out for process in rank.processes)],
        "had more caches open than a report can hold",
    )
    warnings += about(
        [rank for rank in ranks if rank.counts["dereg_errors"] or rank.counts["misuses"]],
        "had a deregistration fail or a region misused (REGCACHE_LOG=error says more)",
    )
    usual = Counter(map(settings_of, ranks)).most_common(1)[0][0]
    warnings += about([rank for rank in ranks if settings_of(rank) != usual], "had other settings")
    ignored = sorted({name for r in ranks for p in r.processes for name in p.ignored_settings})
    if ignored:
        warnings.append(f"Not understood, perhaps misspelt: {name_some(ignored, len(ignored))}.")
    return warnings


def describe_caches(ranks: list[Rank]) -> list[dict[str, Any]]:
    by_name: dict[str, list[Cache]] = defaultdict(list)
    for rank in ranks:
        for cache in rank.caches:
            by_name[cache.name].append(cache)
    rows = [
        {
            "name": name,
            "processes": len(caches),
            "monitors": sorted({cache.monitor for cache in caches}),
            "hits": sum(cache.counts["hits"] for cache in caches),
            "misses": sum(cache.counts["misses"] for cache in caches),
        }
        for name, caches in by_name.items()
    ]
    return sorted(rows, key=gets_of, reverse=True)


def gets_of(row: dict[str, Any]) -> int:
    return int(row["hits"] + row["misses"])


def describe_rank(rank: Rank) -> dict[str, Any]:
    return {
        "rank": rank.number,
        "label": rank.label,
        "host": rank.host,
        "finished": rank.finished,
        "hits": rank.counts["hits"],
        "misses": rank.counts["misses"],
        "hit_rate": rank.hit_rate,
        "saved_s": rank.saved_s,
        "spent_s": rank.spent_s,
        "peak_pinned_bytes": rank.peak_pinned_bytes,
    }


def summarise(ranks: list[Rank], sizing: Sizing | None, skipped: list[tuple[str, str]]) -> Summary:
    processes = [process for rank in ranks for process in rank.processes]
    counts = add_up(rank.counts for rank in ranks)
    peaks = [rank.peak_pinned_bytes for rank in ranks]
    by_host: Counter[str] = Counter()
    for rank in ranks:
        by_host[rank.host] += rank.peak_pinned_bytes
    return {
        "format": "regcache-job",
        "version": 1,
        "command": Counter(process.command for process in processes).most_common(1)[0][0],
        "rank_count": len(ranks),
        "host_count": len(by_host),
        "elapsed_s": max(process.elapsed_ms for process in processes) / 1000,
        "hits": counts["hits"],
        "misses": counts["misses"],
        "hit_rate": hit_rate(counts),
        "saved_s": sum(rank.saved_s for rank in ranks),
        "spent_s": sum(rank.spent_s for rank in ranks),
        "peak_pinned_bytes": {
            "median_rank": round(median(peaks)),
            "greatest_rank": max(peaks),
            "greatest_host": max(by_host.values()),
        },
        "counts": {name: counts[name] for name in COUNTERS},
        "passed": dict(add_up(process.passed for process in processes).most_common()),
        "caches": describe_caches(ranks),
        "outliers": [
            {"rank": rank.number, "label": rank.label, "host": rank.host, "differences": how}
            for rank, how in find_outliers([rank for rank in ranks if rank.used])
        ],
        "sizing": asdict(sizing) if sizing else None,
        "advice": [asdict(advice) for advice in advise(ranks, sizing)],
        "warnings": find_warnings(ranks),
        "skipped": [{"file": name, "why": why} for name, why in sorted(skipped)],
        "ranks": [describe_rank(rank) for rank in ranks],
    }
