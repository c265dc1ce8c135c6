# SPDX-License-Identifier: BSD-2-Clause
"""The least that regcache is meant to reach, beside UCX 1.22 in its fastest setting."""

from collections.abc import Callable
from dataclasses import dataclass

from results import INTERRUPTIONS, Run, Workload

SET_AGAINST = "UCX 1.22"
TIMES_UCX = {
    "hit-one": 1.8,
    "hit-slices": 1.8,
    "hit-1k": 1.8,
    "hit-100k": 4.0,
    "threads-own": 8.0,
    "threads-shared": 15.0,
    "threads-handoff": 3.0,
    "denied-hit-one": 1.6,
    "denied-hit-slices": 1.6,
    "denied-hit-1k": 1.6,
    "denied-threads-own": 5.0,
    "denied-threads-shared": 12.0,
    "miss-scattered": 3.0,
    "miss-in-order": 3.0,
    "map-unrelated": 0.95,
    "map-cached": 0.55,
    "open": 50.0,
}
TIMES_NONE = {
    "host-arena": 1.25,
    "host-jemalloc-purge": 1.3,
    "host-tcmalloc-purge": 1.3,
    "pin-fresh-64k": 1.2,
}
TIMES_PLAIN_HIT = {"threads-key": 2.0, "threads-key-1k": 2.0}
NS_OVER_PLAIN_HIT = {"verbs-hit-one": 50.0, "verbs-hit-1k": 50.0}
WORST_MS = dict.fromkeys(("vmas-map", "vmas-first", "vmas-first-2k", "vmas-new"), 1.0)
INTERRUPTIONS_A_SECOND = dict.fromkeys(
    ("tail-evict", "tail-evict-burst", "tail-invalidate", "tail-invalidate-burst", "tail-discard"),
    5.0,
)
TIMES_ONE_THREAD = {"threads-own": 1.8, "threads-shared": 1.8}
BYTES_PER_REGION = {"memory": 159.0}


@dataclass
class Verdict:
    workload: str
    measure: str
    bound: str  # "at least" or "at most"
    target: float
    measured: float

    @property
    def met(self) -> bool:
        if self.bound == "at most":
            return self.measured <= self.target
        return self.measured >= self.target


def over_none(workload: Workload) -> float | None:
    ratio = workload.ratio("none")
    return 1 / ratio if ratio else None


def over_companion(workload: Workload) -> float | None:
    ours, other = workload.median("regcache"), workload.companion
    return ours / other.series.median() if ours and other and other.series.status == "ok" else None


def beyond_companion(workload: Workload) -> float | None:
    ours, ratio = workload.median("regcache"), over_companion(workload)
    return ours - ours / ratio if ours and ratio else None


def scaling(workload: Workload) -> float | None:
    cost = over_companion(workload)
    return workload.threads / cost if cost else None


def worst_ms(workload: Workload) -> float:
    return workload.series["regcache"].summary("max") / 1e6


def interruptions(workload: Workload) -> float | None:
    return workload.series["regcache"].other_figures().get(INTERRUPTIONS)


# Each function gives None if the run lacks what it needs.
MEASURES: list[tuple[str, str, dict[str, float], Callable[[Workload], float | None]]] = [
    ("x UCX's speed", "at least", TIMES_UCX, lambda workload: workload.ratio("ucx")),
    ("x one thread's throughput", "at least", TIMES_ONE_THREAD, scaling),
    ("x the time with no cache", "at most", TIMES_NONE, over_none),
    ("x a plain hit's time", "at most", TIMES_PLAIN_HIT, over_companion),
    ("ns more than a plain hit", "at most", NS_OVER_PLAIN_HIT, beyond_companion),
    ("ms for the worst operation", "at most", WORST_MS, worst_ms),
    ("interruptions a second", "at most", INTERRUPTIONS_A_SECOND, interruptions),
    ("bytes a region", "at most", BYTES_PER_REGION, lambda workload: workload.median("regcache")),
]
WORKLOADS = {name for _, _, targets, _ in MEASURES for name in targets}


def judge(run: Run) -> list[Verdict]:
    """Gives a verdict on each target that this run measured."""
    verdicts = []
    for name, workload in run.workloads.items():
        # The targets for threads are for two, each on a CPU of its own.
        if not workload.median("regcache") or workload.threads > min(2, run.cpus):
            continue
        if "threads-" in name and workload.threads == 1:
            continue
        for measure, bound, targets, figure in MEASURES:
            if name in targets and (measured := figure(workload)) is not None:
                verdicts.append(Verdict(name, measure, bound, targets[name], measured))
    return verdicts
