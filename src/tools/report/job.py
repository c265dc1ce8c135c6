# SPDX-License-Identifier: BSD-2-Clause
"""A job's ranks: their figures, those that differ from the rest, and their course over time."""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter, defaultdict
from dataclasses import dataclass
from statistics import median
from typing import Callable, Iterable

from reader import SAMPLE_FIELDS, Process
from units import count, duration, percent, size

TIME_STEPS = 60
# A rank differs if it is this many median deviations from the median, and noticeably so.
DEVIATIONS = 5
FEWEST_TO_COMPARE = 3


def add_up(counters: Iterable[dict[str, int]]) -> Counter[str]:
    total: Counter[str] = Counter()
    for counter in counters:
        total.update(counter)
    return total


def hit_rate(counts: Counter[str]) -> float | None:
    gets = counts["hits"] + counts["misses"]
    return counts["hits"] / gets if gets else None


class Rank:
    """The processes that one rank ran; or one process, outside a parallel job."""

    def __init__(self, processes: list[Process]) -> None:
        # A wrapper script has a report too, which says nothing.
        self.processes = [process for process in processes if process.used] or processes[:1]
        first = self.processes[0]
        self.number, self.host, self.used = first.rank, first.host, first.used
        self.label = f"pid {first.pid}" if first.rank is None else f"rank {first.rank}"
        self.caches = [cache for process in self.processes for cache in process.caches]
        self.counts = add_up(cache.counts for cache in self.caches)
        self.gets = self.counts["hits"] + self.counts["misses"]
        self.hit_rate = hit_rate(self.counts)
        self.saved_s = sum(c.counts["hits"] * c.quartile_reg_ns for c in self.caches) / 1e9
        self.spent_s = (self.counts["reg_ns"] + self.counts["dereg_ns"]) / 1e9
        self.peak_pinned_bytes = sum(process.peak_pinned_bytes for process in self.processes)
        self.finished = all(process.finished for process in self.processes)


def group_ranks(processes: list[Process]) -> list[Rank]:
    by_rank: dict[int, list[Process]] = defaultdict(list)
    others: list[Process] = []
    for process in processes:
        (others if process.rank is None else by_rank[process.rank]).append(process)
    # A launcher that ran under regcache-run is no rank.
    if by_rank or any(process.used for process in others):
        others = [process for process in others if process.used]
    return [Rank(by_rank[number]) for number in sorted(by_rank)] + [Rank([p]) for p in others]


@dataclass
class Measure:
    name: str
    of: Callable[[Rank], float | None]
    show: Callable[[float], str]
    least_gap: float
    least_factor: float


MEASURES = [
    Measure("hit rate", lambda rank: rank.hit_rate, percent, 0.1, 1),
    Measure("time spent", lambda rank: rank.spent_s, duration, 0.05, 2),
    Measure("peak pinned", lambda rank: rank.peak_pinned_bytes, size, 1 << 20, 2),
    Measure("gets", lambda rank: rank.gets, count, 100, 4),
]


def find_outliers(ranks: list[Rank]) -> list[tuple[Rank, list[str]]]:
    """The ranks that differ, and how. Those that differ the most come first."""
    found: dict[Rank, list[str]] = defaultdict(list)
    distance: dict[Rank, float] = defaultdict(float)
    for measure in MEASURES:
        values = {rank: value for rank in ranks if (value := measure.of(rank)) is not None}
        if len(values) < FEWEST_TO_COMPARE:
            continue
        middle = median(values.values())
        spread = median(abs(value - middle) for value in values.values())
        least = max(measure.least_gap, DEVIATIONS * spread)
        for rank, value in values.items():
            low, high = sorted((value, middle))
            if high - low > least and high >= measure.least_factor * low:
                shown = f"{measure.name} {measure.show(value)} (median {measure.show(middle)})"
                found[rank].append(shown)
                distance[rank] += (high - low) / least
    return sorted(found.items(), key=lambda item: -distance[item[0]])


def sum_over_time(processes: list[Process], times_ms: list[float]) -> list[list[float]]:
    """The hits, misses and pinned bytes of them all, at each time since their own starts."""
    hits, misses, pinned = ([0.0] * len(times_ms) for _ in range(3))
    for process in processes:
        at, hit, missed, held = ([0, *process.samples[i::SAMPLE_FIELDS]] for i in range(4))
        for step, time in enumerate(times_ms):
            after = bisect_right(at, time)
            if after == len(at):
                hits[step] += hit[-1]
                misses[step] += missed[-1]
                pinned[step] += held[-1] if time == at[-1] else 0
                continue
            before = after - 1
            part = (time - at[before]) / (at[after] - at[before])
            hits[step] += hit[before] + part * (hit[after] - hit[before])
            misses[step] += missed[before] + part * (missed[after] - missed[before])
            pinned[step] += held[before]
    return [hits, misses, pinned]


def timeline(ranks: list[Rank]) -> list[dict[str, float]]:
    processes = [process for rank in ranks for process in rank.processes if process.caches]
    end_ms = max((process.elapsed_ms for process in processes), default=0)
    if not end_ms:
        return []
    times_ms = [end_ms * step / TIME_STEPS for step in range(TIME_STEPS + 1)]
    return [
        {"s": ms / 1000, "hits": round(hits), "misses": round(misses), "pinned_bytes": round(held)}
        for ms, hits, misses, held in zip(times_ms, *sum_over_time(processes, times_ms))
    ]
