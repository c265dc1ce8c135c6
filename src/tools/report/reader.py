# SPDX-License-Identifier: BSD-2-Clause
"""Reads the files that the processes of a job wrote."""

from __future__ import annotations

import json
import re
from array import array
from collections import Counter
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

FORMAT = "regcache-report"
VERSION = 1
LARGEST_FILE = 1 << 20
COUNTERS = """hits misses evictions invalidations miss_new miss_evicted miss_invalidated miss_rights
    miss_unwatched miss_private unwatched_no_monitor unwatched_shared unwatched_changing
    unwatched_refused over_limit deferred expired reg_errors dereg_errors misuses regs device_regs
    regs_when_full reg_ns dereg_ns""".split()
SAMPLE_FIELDS = 4
RANK_PREFIX = re.compile(r"rank\d+/")

T = TypeVar("T")


@dataclass
class Cache:
    """A process's caches of one name. A limit of None is no limit."""

    name: str
    monitor: str
    monitor_problem: str
    max_bytes: int | None
    max_regions: int | None
    most_bytes: int | None  # that a setting can make it
    most_regions: int | None
    peak_bytes: int
    peak_regions: int
    quartile_reg_ns: int
    counts: Counter[str]


@dataclass
class Process:
    file: Path
    host: str
    command: str
    pid: int
    rank: int | None
    ranks: int | None
    finished: bool
    memlock: int | None
    peak_pinned_bytes: int
    caches_left_out: int
    settings: dict[str, str]
    ignored_settings: list[str]
    passed: dict[str, int]
    caches: list[Cache]
    samples: array[int]  # milliseconds, hits, misses and pinned bytes, over and over

    @property
    def used(self) -> bool:
        return bool(self.caches or self.passed)

    @property
    def elapsed_ms(self) -> int:
        return self.samples[-SAMPLE_FIELDS]


@dataclass
class Folder:
    processes: list[Process] = field(default_factory=list)
    traces: list[Path] = field(default_factory=list)
    skipped: list[tuple[str, str]] = field(default_factory=list)  # the file's name, and why


def member(record: Any, key: str, kind: type[T]) -> T:
    value = record.get(key) if isinstance(record, dict) else None
    # Not isinstance(), to which true is a number.
    if type(value) is not kind:
        raise ValueError(f"its '{key}' is missing or of the wrong type")
    return value


def number(record: Any, key: str) -> int:
    value = member(record, key, int)
    if not 0 <= value < 1 << 64:
        raise ValueError(f"its '{key}' is out of range")
    return value


def number_or_none(record: dict[str, Any], key: str) -> int | None:
    return None if record.get(key, 0) is None else number(record, key)


def read_cache(record: Any) -> Cache:
    name = member(record, "name", str)
    prefix = RANK_PREFIX.match(name)
    return Cache(
        name=name[prefix.end() :] if prefix else name,
        monitor=member(record, "monitor", str),
        monitor_problem=member(record, "monitor_problem", str),
        max_bytes=number_or_none(record, "max_bytes"),
        max_regions=number_or_none(record, "max_regions"),
        most_bytes=number_or_none(record, "most_bytes"),
        most_regions=number_or_none(record, "most_regions"),
        peak_bytes=number(record, "peak_bytes"),
        peak_regions=number(record, "peak_regions"),
        quartile_reg_ns=number(record, "quartile_reg_ns"),
        counts=Counter({key: number(record, key) for key in COUNTERS}),
    )


def read_samples(rows: list[Any]) -> array[int]:
    try:
        if set(map(len, rows)) == {SAMPLE_FIELDS}:
            return array("Q", chain.from_iterable(rows))
    except (TypeError, OverflowError):
        pass
    raise ValueError("its 'samples' are not rows of four numbers")


def parse(file: Path) -> dict[str, Any]:
    with file.open("rb") as stream:
        data = stream.read(LARGEST_FILE + 1)
    if len(data) > LARGEST_FILE:
        raise ValueError("it is over 1 MiB, which no report is")
    if not data:
        raise ValueError("it is empty")
    try:
        record = json.loads(data)
    except (ValueError, RecursionError) as error:
        ours = FORMAT.encode() in data
        what = "it is cut short or damaged" if ours else "it is not JSON"
        raise ValueError(f"{what} ({error})") from None
    if not isinstance(record, dict) or record.get("format") != FORMAT:
        raise ValueError("it is not a process's report")
    if number(record, "version") != VERSION:
        raise ValueError(f"it has format {record['version']}, and this release reads {VERSION}")
    return record


def read_process(file: Path) -> Process:
    record = parse(file)
    settings, passed = member(record, "settings", dict), member(record, "passed", dict)
    ignored = {name for name, value in settings.items() if value is None}
    return Process(
        file=file,
        host=member(record, "host", str),
        command=member(record, "command", str),
        pid=number(record, "pid"),
        rank=number_or_none(record, "rank"),
        ranks=number_or_none(record, "ranks"),
        finished=member(record, "finished", bool),
        memlock=number_or_none(record, "memlock"),
        peak_pinned_bytes=number(record, "peak_pinned_bytes"),
        caches_left_out=number(record, "caches_left_out"),
        settings={name: member(settings, name, str) for name in settings.keys() - ignored},
        ignored_settings=sorted(ignored),
        passed={reason: number(passed, reason) for reason in passed},
        caches=[read_cache(cache) for cache in member(record, "caches", list)],
        samples=read_samples(member(record, "samples", list)),
    )


def read_folder(path: Path) -> Folder:
    folder = Folder()
    # A hidden file is one that a process is still writing, or was when it was killed.
    for file in sorted((file for file in path.iterdir() if file.name[0] != "."), key=str):
        try:
            # To open a FIFO would wait for ever.
            if not file.is_file():
                raise ValueError("it is not a file")
            if file.suffix == ".trace":
                folder.traces.append(file)
            else:
                folder.processes.append(read_process(file))
        except OSError as error:
            folder.skipped.append((file.name, str(error.strerror)))
        except ValueError as error:
            folder.skipped.append((file.name, str(error)))
    return folder
