# SPDX-License-Identifier: BSD-2-Clause
"""Runs each subject on each workload, in turn, and reports medians, ratios and targets.

A missed target does not change the exit status. A subject of ours that crashes, or that misses
where it should hit, makes it 1; a peer or the other build does not.
"""

import argparse
import dataclasses
import fnmatch
import json
import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path

import callgrind
import chart
import other
import table
import targets
from results import OTHER, PEERS, SUBJECTS, Run, Series, Workload
from worker import Plan, list_workloads, run_round


def positive(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= 1000000:
        raise argparse.ArgumentTypeError(f"'{text}' is not a number from 1 to 1000000")
    return int(text)


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    add = parser.add_argument
    add("workload", nargs="*", help="a name, a group such as hit, a pattern, or targets (all)")
    add("--list", action="store_true", help="describe the workloads, and run none")
    add("-s", "--subjects", metavar="A,B", help=f"of {', '.join(SUBJECTS)} (all that were built)")
    for flags, default, meaning in (
        (("-t", "--threads"), 2, "in threads-own, threads-shared and threads-window"),
        (("-r", "--rounds"), 3, "fresh processes for each subject and workload"),
        (("--samples",), 5, "from each process"),
        (("--ms",), 20, "the length of a sample"),
        (("--patience",), 4, "seconds to wait for a peer before leaving it out"),
    ):
        add(*flags, type=positive, default=default, metavar="N", help=f"{meaning} ({default})")
    add(
        "--against",
        metavar="BUILD",
        help=f"adds the subject '{OTHER}', another build of regcache, 1.0 or later: a git revision "
        "or a checkout (built here), or a build folder or libregcache.so (used as it is)",
    )
    add(
        "--instructions",
        action="store_true",
        help="also counts instructions with Callgrind, where regcache has only the manual monitor",
    )
    add("--json", type=Path, metavar="FILE", help="every sample (bench.json beside the workers)")
    add("--svg", type=Path, metavar="FILE", help="the chart (bench.svg beside the workers)")
    add(
        "--regcache",
        type=shlex.split,
        default=[],
        metavar="COMMAND",
        help="starts another build of regcache's worker: 'LOADER --library-path DIRS WORKER'",
    )
    add("--workers", type=Path, required=True, help=argparse.SUPPRESS)
    return parser


def choose_subjects(plan: Plan, wanted: str | None) -> list[str]:
    built = [subject for subject in SUBJECTS if plan.program(subject).exists()]
    names = [name.strip() for name in wanted.split(",")] if wanted else built
    for name in names:
        if name not in built:
            raise ValueError(f"no subject '{name}'; these were built: {', '.join(built)}")
    if not wanted:
        for peer in sorted(set(PEERS) - set(built)):
            print(f"{peer} is left out: the build did not find its cache", file=sys.stderr)
    return [subject for subject in built if subject in names]


def matches(name: str, pattern: str) -> bool:
    if pattern == "targets":
        return name in targets.WORKLOADS
    return fnmatch.fnmatchcase(name, pattern) or fnmatch.fnmatchcase(name, f"{pattern}-*")


def choose_workloads(plan: Plan, subjects: list[str], patterns: list[str]) -> dict[str, Workload]:
    workloads: dict[str, Workload] = {}
    for subject in subjects:
        for each in list_workloads(plan, subject):
            if any(matches(each.name, pattern) for pattern in patterns):
                workloads.setdefault(each.name, each).series[subject] = Series()
    for pattern in patterns:
        if not any(matches(name, pattern) for name in workloads):
            raise ValueError(f"no workload of these subjects matches '{pattern}'; see --list")
    return workloads


def cpu_name() -> str:
    found = re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return found[1] if found else platform.machine()


def measure(plan: Plan, run: Run, counting: bool) -> None:
    start, live = time.monotonic(), sys.stderr.isatty()
    for index, workload in enumerate(run.workloads.values(), 1):
        for turn in range(plan.rounds):
            progress = f"[{index}/{len(run.workloads)}, {time.monotonic() - start:.0f} s] "
            progress += workload.name
            if live:
                print(f"\r\033[K{progress}{'.' * turn}", end="", file=sys.stderr, flush=True)
            elif turn == 0:
                print(progress, file=sys.stderr, flush=True)
            run_round(plan, workload, run.versions)
        if counting:
            callgrind.count_workload(plan, workload, run.counted_versions)
    print("\r\033[K" if live else "\n", end="", file=sys.stderr, flush=True)


def to_json(plan: Plan, run: Run, verdicts: list[targets.Verdict]) -> str:
    document = {
        "machine": {"cpu": run.cpu, "cpus": run.cpus, "kernel": run.kernel, "load": run.load},
        "method": {"rounds": plan.rounds, "samples": plan.samples, "ms": plan.ms},
        "subjects": run.versions,
        **({"against": run.against} if run.against else {}),
        **({"counted_subjects": run.counted_versions} if run.counted_versions else {}),
        "workloads": {name: workload.to_json() for name, workload in run.workloads.items()},
        "targets": [{**dataclasses.asdict(verdict), "met": verdict.met} for verdict in verdicts],
    }
    return json.dumps(document, indent=1) + "\n"


def main() -> int:
    parser = make_parser()
    args = parser.parse_intermixed_args()
    plan = Plan(
        args.workers, args.regcache, args.threads, args.rounds, args.samples, args.ms, args.patience
    )
    json_path = args.json or plan.folder / "bench.json"
    svg_path = args.svg or plan.folder / "bench.svg"
    try:
        subjects = choose_subjects(plan, args.subjects)
        if args.against is not None:
            if "regcache" not in subjects:
                raise ValueError(f"--against needs the subject regcache beside {args.subjects}")
            subjects.insert(1, OTHER)
        workloads = choose_workloads(plan, subjects, args.workload or ["*"])
        if args.instructions and not shutil.which("valgrind"):
            raise ValueError("--instructions needs valgrind, which is not installed")
        if args.against is not None:
            other.prepare(plan, args.against)
    except (ValueError, OSError, subprocess.CalledProcessError) as error:
        parser.error(str(error))
    if args.list:
        for name, workload in workloads.items():
            print(f"{name:21} {workload.about}")
        return 0
    for path in (json_path, svg_path):
        if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
            parser.error(f"cannot write {path}")

    cpus = len(os.sched_getaffinity(0))
    run = Run(cpu_name(), cpus, platform.release(), os.getloadavg()[0], subjects, workloads)
    run.against = args.against
    measure(plan, run, args.instructions)
    verdicts = targets.judge(run)
    json_path.write_text(to_json(plan, run, verdicts), encoding="utf-8")
    svg_path.write_text(chart.render(run), encoding="utf-8")
    print(f"{table.render(run, verdicts)}\n\nWrote {json_path} and {svg_path}")
    return any(
        series.status == "fail" and subject not in (*PEERS, OTHER)
        for workload in workloads.values()
        for subject, series in (*workload.series.items(), *workload.instructions.items())
    )


if __name__ == "__main__":
    try:
        sys.exit(int(main()))
    except KeyboardInterrupt:
        sys.exit(130)
