# SPDX-License-Identifier: BSD-2-Clause
"""What to change, if anything."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import Callable, Iterator

from job import Rank, add_up
from reader import Cache
from sizing import CLOSE_ENOUGH, Sizing
from units import count, counted, percent, size, size_setting

# A cause is worth a word if it has this share of some rank's registrations, and is no handful.
LEAST_SHARE = 0.05
LEAST_COUNT = 20
# UCX has pools in shared memory, which it registers once each.
MOST_POOLS = 100
# Of its limit: a cache evicts before a large region fills it to the byte.
NEARLY = 0.75

PASSED = {
    "caller_keys": "the provider pins nothing or takes its keys from the program",
    "on_demand": "they use on-demand paging, which pins nothing",
    "domain": "the program reaches libibverbs by dlvsym(), or has too many protection domains",
    "libfabric": "libfabric made them by a path of its own",
    "failed": "the cache could not serve them; REGCACHE_LOG=warn says why",
}


@dataclass
class Advice:
    setting: str | None  # as it is typed; None if no setting helps
    why: str


def matters(part: int, whole: int) -> bool:
    return part >= LEAST_COUNT and part >= LEAST_SHARE * whole


def hit_by(ranks: list[Rank], cause: Callable[[Counter[str]], int]) -> tuple[list[Rank], str]:
    """The ranks on which a cause matters, and the start of a sentence that says so."""
    found = [rank for rank in ranks if matters(cause(rank.counts), rank.gets)]
    part, whole = sum(cause(rank.counts) for rank in found), sum(rank.gets for rank in found)
    where = counted(len(found), "rank") if len(found) != 1 else found[0].label
    return found, f"On {where}, {percent(min(part / whole, 1) if whole else None)} of the gets"


def caches_of(ranks: list[Rank]) -> list[Cache]:
    return [cache for rank in ranks for cache in rank.caches]


def values_of(ranks: list[Rank], name: str) -> set[str]:
    return {p.settings[name] for rank in ranks for p in rank.processes if name in p.settings}


def on_being_off(ranks: list[Rank]) -> Iterator[Advice]:
    if not any(rank.used for rank in ranks):
        yield Advice(
            None,
            "No rank registered memory through the cache. The job may have ended early, or run "
            "with the adapter left out by --only or --without. Otherwise its transport needs no "
            "registration, as with TCP or shared memory: regcache-run(1) names some that do.",
        )
    off = {
        "REGCACHE_DISABLE": "on",
        "REGCACHE_MONITOR": "none",
        "REGCACHE_MAX_BYTES": "0",
        "REGCACHE_MAX_REGIONS": "0",
    }
    for name, value in off.items():
        if value in values_of(ranks, name):
            yield Advice(f"unset {name}", f"It is {value}, so the cache keeps nothing.")


def on_ucx(ranks: list[Rank]) -> Iterator[Advice]:
    values = {value.strip().lower() for value in values_of(ranks, "UCX_RCACHE_ENABLE")}
    if values - {"", "n", "no", "off", "0"}:
        yield Advice(
            "unset UCX_RCACHE_ENABLE",
            "UCX's own cache is on. It answers before regcache, and misses some page changes.",
        )


def twice(value: int) -> int:
    return 1 << (2 * value - 1).bit_length()


def raise_memlock(ranks: list[Rank], opening: str) -> Iterator[Advice]:
    limits = [p.memlock for rank in ranks for p in rank.processes if p.memlock is not None]
    if limits:
        yield Advice("ulimit -l unlimited", f"{opening} A rank may lock only {size(min(limits))}.")


@dataclass
class Limit:
    """One of a cache's two limits."""

    variable: str
    as_typed: Callable[[int], str]
    show: Callable[[int], str]
    # The limit, the peak, and the most that the variable can make it.
    of: Callable[[Cache], tuple[int | None, int, int | None]]
    enough: Callable[[Sizing], int]


LIMITS = [
    Limit(
        "REGCACHE_MAX_BYTES",
        size_setting,
        size,
        lambda cache: (cache.max_bytes, cache.peak_bytes, cache.most_bytes),
        lambda sizing: sizing.enough_bytes,
    ),
    Limit(
        "REGCACHE_MAX_REGIONS",
        str,
        lambda regions: counted(regions, "region"),
        lambda cache: (cache.max_regions, cache.peak_regions, cache.most_regions),
        lambda sizing: sizing.enough_regions,
    ),
]


def raise_limit(
    limit: Limit, ranks: list[Rank], opening: str, sizing: Sizing | None, guess: str
) -> list[Advice]:
    """With a replay, also one that would bind only once the other had been raised."""
    short = [
        (now, most)
        for now, peak, most in map(limit.of, caches_of(ranks))
        if now and (now < limit.enough(sizing) if sizing else peak >= NEARLY * now)
    ]
    if not short:
        return []
    now, most = min(short, key=lambda pair: pair[0])
    opening += f" The limit was {limit.show(now)}."
    if most is not None and most <= now:
        return [Advice(None, f"{opening} It is the program's or the device's: no setting helps.")]
    # Unless it was set, the limit comes from RLIMIT_MEMLOCK where that binds.
    memlock = list(raise_memlock(ranks, opening))
    if memlock and not values_of(ranks, limit.variable):
        return memlock
    value = limit.as_typed(limit.enough(sizing) if sizing else twice(now))
    how = "The replay says that this is enough." if sizing and not sizing.traces_full else guess
    return [*memlock, Advice(f"{limit.variable}={value}", f"{opening} {how}")]


def raise_limits(ranks: list[Rank], opening: str, sizing: Sizing | None) -> list[Advice]:
    guess = "This is a guess: a run with --trace finds how much is enough."
    if sizing:
        guess = "More may be needed: trace all of the run, on the ranks that evict."
    # The traces may lack those ranks, or that part of the run.
    for evidence in (sizing, None):
        each = [one for lim in LIMITS for one in raise_limit(lim, ranks, opening, evidence, guess)]
        if each:
            return list({one.setting: one for one in each}.values())
    return []


def on_room(ranks: list[Rank], sizing: Sizing | None) -> Iterator[Advice]:
    found, opening = hit_by(ranks, lambda counts: counts["miss_evicted"] + counts["over_limit"])
    opening += " missed for want of room."
    # The cache remembers only so many evictions, so a replay can show more than the counts do.
    gain = sizing.unlimited_hit_rate - sizing.replayed_hit_rate if sizing else 0
    if sizing and gain > 2 * CLOSE_ENOUGH and not found:
        found = ranks
        opening = f"In the replay, more room brings {gain * 100:.0f} points of hit rate."
    if not found:
        return
    counts = add_up(rank.counts for rank in found)
    advice = raise_limits(found, opening, sizing)
    if 2 * counts["expired"] > counts["evictions"]:
        advice = [Advice("unset REGCACHE_MAX_IDLE", f"{opening} Regions went for their age.")]
    elif counts["regs_when_full"]:
        refused = counted(counts["regs_when_full"], "registration")
        full = f"{opening} The kernel or the device refused {refused}."
        advice = list(raise_memlock(found, full)) or [Advice(None, full)]
    elif not advice and counts["device_regs"]:
        why = f"{opening} The host's limits were not reached, so it is a GPU's limits or its BAR."
        advice = [Advice("REGCACHE_MAX_DEVICE_BYTES=inf REGCACHE_MAX_DEVICE_REGIONS=inf", why)]
    yield from advice


def on_unwatched(ranks: list[Rank]) -> Iterator[Advice]:
    beyond_pools = [rank for rank in ranks if rank.counts["unwatched_shared"] > MOST_POOLS]
    found, opening = hit_by(beyond_pools, lambda counts: counts["unwatched_shared"])
    if found:
        yield Advice(
            "REGCACHE_KEEP_SHARED=1",
            f"{opening} were of shared or file mappings, which are not kept. Set this only if "
            "nothing truncates those files or punches holes in them, or data will be wrong.",
        )
    others = ("unwatched_no_monitor", "unwatched_changing", "unwatched_refused")
    found, opening = hit_by(ranks, lambda counts: sum(counts[name] for name in others))
    if found:
        problems = Counter(c.monitor_problem for c in caches_of(found) if c.monitor_problem)
        cause = "REGCACHE_LOG=warn, or regcache-info on that node, gives the remedy."
        if problems:
            cause = f"The monitor says: {problems.most_common(1)[0][0]}"
        yield Advice(None, f"{opening} were of memory that could not be watched. {cause}")


def host_churn(counts: Counter[str]) -> int:
    """The misses for changed pages that cannot have been of freed GPU memory."""
    return max(counts["miss_invalidated"] - counts["device_regs"], counts["deferred"])


def on_churn(ranks: list[Rank]) -> Iterator[Advice]:
    found, opening = hit_by(ranks, host_churn)
    opening += " missed since the program had given those pages back to the kernel."
    if found and values_of(found, "MALLOC_TRIM_THRESHOLD_"):
        yield Advice(None, f"{opening} It unmaps them itself, so only reusing its buffers helps.")
    elif found:
        yield Advice(
            "MALLOC_MMAP_MAX_=0 MALLOC_TRIM_THRESHOLD_=-1",
            f"{opening} If it does that by free(), this makes glibc keep freed memory instead, so "
            "each rank stays at its greatest size.",
        )
    found, opening = hit_by(ranks, lambda c: min(c["miss_new"], c["device_regs"]))
    if found and "on" not in values_of(found, "REGCACHE_WHOLE_ALLOCATIONS"):
        yield Advice(
            "REGCACHE_WHOLE_ALLOCATIONS=1",
            f"{opening} were of new ranges of GPU memory. This registers each allocation once, "
            "and lets a key reach all of it.",
        )


def on_passed(ranks: list[Rank]) -> Iterator[Advice]:
    passed = add_up(process.passed for rank in ranks for process in rank.processes)
    whole = sum(passed.values()) + sum(rank.gets for rank in ranks)
    for reason, times in passed.most_common(1):
        if matters(times // len(ranks), whole // len(ranks)):
            cause = PASSED.get(reason, f"docs/adapters.md explains passed_{reason}")
            yield Advice(None, f"{count(times)} registrations went past the cache: {cause}.")


def advise(ranks: list[Rank], sizing: Sizing | None) -> list[Advice]:
    off = list(on_being_off(ranks))
    rest = (on_room(ranks, sizing), on_unwatched(ranks), on_churn(ranks), on_passed(ranks))
    return [*on_ucx(ranks), *(off or (advice for each in rest for advice in each))]
