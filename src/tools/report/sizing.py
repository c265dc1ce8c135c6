# SPDX-License-Identifier: BSD-2-Clause
"""The hit rate at other limits, from replays of the traces."""

from __future__ import annotations

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from os import cpu_count
from pathlib import Path
from typing import Any, Dict, List

from job import Rank

# How many powers of two are tried, down from one that holds everything.
STEPS = 12
LEAST_BYTES = 4096
# A limit is enough if its hit rate is this close to that of none.
CLOSE_ENOUGH = 0.01

Runs = List[Dict[str, Any]]


@dataclass
class Point:
    limit: int
    hit_rate: float


@dataclass
class Sizing:
    traces: int
    traces_replayed: int
    traces_full: int
    gets: int
    recorded_hit_rate: float
    replayed_hit_rate: float  # at the limits of the run
    unlimited_hit_rate: float
    by_bytes: list[Point]  # each with no limit on the other
    by_regions: list[Point]
    enough_bytes: int
    enough_regions: int


def replay(program: Path, limits: list[str], trace: Path) -> Runs | str:
    """The run at the recorded limits and at each of these; or else what is wrong with the trace."""
    done = subprocess.run([program, trace.absolute(), *limits], capture_output=True, check=False)
    if done.returncode:
        said = done.stderr.decode(errors="replace").partition(": ")[2].strip()
        return said or f"its replay ended with status {done.returncode}"
    return [json.loads(line) for line in done.stdout.splitlines()]


def replay_all(
    program: Path, limits: list[str], traces: list[Path], skipped: list[tuple[str, str]]
) -> dict[Path, Runs]:
    with ThreadPoolExecutor(min(cpu_count() or 1, 8)) as pool:
        results = dict(zip(traces, pool.map(partial(replay, program, limits), traces)))
    skipped += [(trace.name, why) for trace, why in results.items() if isinstance(why, str)]
    return {trace: runs for trace, runs in results.items() if not isinstance(runs, str)}


def choose(traces: list[Path], ranks: list[Rank], most: int) -> list[Path]:
    """Evenly from the rank that evicted the most to the one that evicted the least."""
    evictions = {p.file.stem: rank.counts["evictions"] for rank in ranks for p in rank.processes}
    ordered = sorted(traces, key=lambda trace: -evictions.get(trace.stem, 0))
    if len(ordered) <= most:
        return ordered
    return [ordered[i * (len(ordered) - 1) // max(most - 1, 1)] for i in range(most)]


def powers_up_to(peak: int, least: int) -> list[int]:
    top = min((max(peak, least) - 1).bit_length(), 63)
    return [1 << power for power in range(max(top - STEPS + 1, 0), top + 1) if 1 << power >= least]


def enough(limits: list[int], runs: Runs, unlimited: dict[str, Any]) -> int:
    """The least limit from which all are good: a cache can do worse with a little more room."""
    least = limits[-1]
    for limit, run in zip(reversed(limits), reversed(runs)):
        if run["hits"] < unlimited["hits"] - CLOSE_ENOUGH * unlimited["gets"]:
            break
        least = limit
    return least


def size_cache(
    program: Path, traces: list[Path], ranks: list[Rank], most: int, skipped: list[tuple[str, str]]
) -> Sizing | None:
    first = replay_all(program, ["0:0"], choose(traces, ranks, most), skipped)
    if not first:
        return None
    bytes_ = powers_up_to(max(runs[1]["peak_bytes"] for runs in first.values()), LEAST_BYTES)
    regions = powers_up_to(max(runs[1]["peak_regions"] for runs in first.values()), 1)
    limits = ["0:0", *(f"{limit}:0" for limit in bytes_), *(f"0:{limit}" for limit in regions)]
    by_trace = replay_all(program, limits, list(first), skipped).values()
    rows = list(zip(*by_trace))  # one for each limit
    split = 2 + len(bytes_)
    if not rows or not all(sum(run["gets"] for run in row) for row in rows):
        return None

    def rate(row: tuple[dict[str, Any], ...], hits: str = "hits") -> float:
        return float(sum(run[hits] for run in row) / sum(run["gets"] for run in row))

    rates = list(map(rate, rows))
    by_bytes = list(map(Point, bytes_, rates[2:]))
    by_regions = list(map(Point, regions, rates[split:]))
    return Sizing(
        traces=len(traces),
        traces_replayed=len(rows[0]),
        traces_full=sum(run["is_full"] for run in rows[0]),
        gets=sum(run["gets"] for run in rows[0]),
        recorded_hit_rate=rate(rows[0], "recorded_hits"),
        replayed_hit_rate=rates[0],
        unlimited_hit_rate=rates[1],
        by_bytes=by_bytes,
        by_regions=by_regions,
        # For every rank, however few its gets are beside the others'.
        enough_bytes=max(enough(bytes_, runs[2:split], runs[1]) for runs in by_trace),
        enough_regions=max(enough(regions, runs[split:], runs[1]) for runs in by_trace),
    )
