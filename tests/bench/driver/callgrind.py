# SPDX-License-Identifier: BSD-2-Clause
"""Counts the instructions of a workload's operations with Callgrind.

Valgrind has no userfaultfd and does not let libc be patched, so regcache's default monitor would
keep nothing there. The counts are for the manual monitor.
"""

import re
import subprocess
import tempfile
from pathlib import Path

from results import Series, Workload
from worker import Plan, Stopped, parse_sample

OPERATIONS = 20000
PATIENCE_SECONDS = 600


def count(plan: Plan, subject: str, workload: str) -> tuple[str, dict[str, float]]:
    """Returns the subject's version, and a sample whose value is instructions an operation."""
    with tempfile.NamedTemporaryFile("r") as profile:
        command = ["valgrind", "-q", "--tool=callgrind", f"--callgrind-out-file={profile.name}"]
        # The compiler may add a suffix to the name. Runners spin while they wait for each other.
        command += ["--toggle-collect=run_counted*", "--fair-sched=try", *plan.command(subject)]
        command += [workload, f"--count={OPERATIONS}", f"--threads={plan.threads}"]
        try:
            done = subprocess.run(
                command,
                env={**plan.environment(subject), "REGCACHE_MONITOR": "manual"},
                capture_output=True,
                text=True,
                errors="replace",
                timeout=PATIENCE_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise Stopped("skip", f"no answer within {PATIENCE_SECONDS} s") from None
        total = re.search(r"^totals: ([1-9]\d*)", Path(profile.name).read_text(), re.MULTILINE)
    for kind, *fields in (line.split("\t") for line in done.stdout.splitlines()):
        if kind in ("skip", "fail"):
            raise Stopped(kind, " ".join(fields))
        if kind == "sample":
            if not total:
                raise Stopped("skip", "Callgrind saw no run_counted(); is the worker stripped?")
            version, figures = parse_sample(fields)
            return version, {**figures, "value": int(total[1]) / figures["ops"]}
    said = " ".join(done.stderr[-400:].split())
    raise Stopped("skip", f"Valgrind ended with status {done.returncode}. {said}".strip())


def count_workload(plan: Plan, workload: Workload, versions: dict[str, str]) -> None:
    for subject, timed in workload.series.items():
        if timed.status != "ok":
            continue
        try:
            versions[subject], figures = count(plan, subject, workload.name)
            workload.instructions[subject] = Series([figures])
        except Stopped as stopped:
            workload.instructions[subject] = Series(status=stopped.status, reason=str(stopped))
