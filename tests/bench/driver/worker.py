# SPDX-License-Identifier: BSD-2-Clause
"""Starts the workers, and has them take their samples in turn."""

import os
import select
import subprocess
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path

from results import OTHER, PEERS, Companion, Workload

HANG_SECONDS = 120.0
COMPANION = "companion"


@dataclass
class Plan:
    folder: Path
    regcache: list[str]  # if not empty, the command for that subject
    threads: int
    rounds: int
    samples: int
    ms: int
    patience: float
    other_path: str = ""  # the LD_LIBRARY_PATH of the subject OTHER

    def program(self, subject: str) -> Path:
        return self.folder.absolute() / f"bench-{'regcache' if subject == OTHER else subject}"

    def command(self, subject: str) -> list[str]:
        if subject == "regcache" and self.regcache:
            return self.regcache
        return [str(self.program(subject))]

    def environment(self, subject: str) -> dict[str, str]:
        return {**os.environ, **({"LD_LIBRARY_PATH": self.other_path} if subject == OTHER else {})}


class Stopped(Exception):
    """A worker will give no more samples."""

    def __init__(self, status: str, reason: str) -> None:
        super().__init__(reason)
        self.status = status


def parse_sample(fields: list[str]) -> tuple[str, dict[str, float]]:
    """Returns the subject's version, and the figures."""
    pairs = (field.split("=") for field in fields[1:])
    return fields[0], {name: float(value) for name, value in pairs}


class Worker:
    """One process, which holds one subject set up for one workload."""

    def __init__(self, plan: Plan, subject: str, workload: str) -> None:
        self.is_peer = subject in PEERS
        self.patience = (plan.patience if self.is_peer else HANG_SECONDS) + plan.ms / 1000
        self.errors = tempfile.TemporaryFile()
        self.unread = b""
        options = ["--driven", f"--ms={plan.ms}", f"--threads={plan.threads}"]
        self.process = subprocess.Popen(
            [*plan.command(subject), workload, *options],
            env=plan.environment(subject),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.errors,
            bufsize=0,
        )

    def read_line(self, deadline: float) -> str:
        assert self.process.stdout
        while b"\n" not in self.unread:
            wait = max(0.0, deadline - time.monotonic())
            if not select.select([self.process.stdout], [], [], wait)[0]:
                status = "skip" if self.is_peer else "fail"
                raise Stopped(status, f"no answer within {self.patience:.0f} s")
            more = os.read(self.process.stdout.fileno(), 4096)
            if not more:
                code = self.process.wait()
                self.errors.seek(0)
                said = " ".join(self.errors.read(400).decode(errors="replace").split())
                how = f"signal {-code}" if code < 0 else f"status {code}"
                raise Stopped("fail", f"ended with {how}. {said}".strip())
            self.unread += more
        line, self.unread = self.unread.split(b"\n", 1)
        return line.decode(errors="replace")

    def expect(self, wanted: str) -> list[str]:
        """Other lines are a peer's own log."""
        deadline = time.monotonic() + self.patience
        while True:
            kind, *fields = self.read_line(deadline).split("\t")
            if kind == wanted:
                return fields
            if kind in ("skip", "fail"):
                raise Stopped(kind, " ".join(fields))

    def sample(self) -> tuple[str, dict[str, float]]:
        assert self.process.stdin
        try:
            self.process.stdin.write(b"\n")
        except BrokenPipeError:
            pass  # expect() finds out why
        return parse_sample(self.expect("sample"))

    def stop(self) -> None:
        self.process.kill()
        self.process.communicate()
        self.errors.close()


def list_workloads(plan: Plan, subject: str) -> list[Workload]:
    command = [*plan.command(subject), "--list", f"--threads={plan.threads}"]
    lines = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    rows = (line.split("\t")[1:] for line in lines.splitlines() if line.startswith("workload\t"))
    workloads = []
    for name, about, unit, threads, kind, other, other_threads in rows:
        compared = subject == "regcache" and other and (other, other_threads) != (name, threads)
        companion = Companion(other, int(other_threads)) if compared else None
        workloads.append(Workload(name, about, unit, int(threads), kind == "once", companion))
    return workloads


def run_together(
    plan: Plan, workload: Workload, subjects: list[str], versions: dict[str, str]
) -> None:
    """The workers set up side by side; then only one at a time is awake."""
    workers: dict[str, Worker] = {}
    turns = 1 if workload.once else plan.samples
    all_series = dict(workload.series)
    try:
        for subject in subjects:
            workers[subject] = Worker(plan, subject, workload.name)
        if (companion := workload.companion) and "regcache" in subjects:
            its_plan = replace(plan, threads=companion.threads)
            workers[COMPANION] = Worker(its_plan, "regcache", companion.name)
            all_series[COMPANION] = companion.series
            subjects = [COMPANION, *subjects]
        for turn in range(-1, turns):
            # No subject always follows the same one.
            for subject in subjects[:: -1 if turn % 2 == 0 else 1]:
                series = all_series[subject]
                if series.status != "ok":
                    continue
                try:
                    if turn < 0:
                        workers[subject].expect("ready")
                        series.starts.append(len(series.samples))
                    else:
                        version, figures = workers[subject].sample()
                        # A denied workload names a lesser monitor than the others ran under.
                        denied = workload.name.startswith("denied-")
                        if subject != COMPANION and not (denied and subject in versions):
                            versions[subject] = version
                        series.samples.append(figures)
                except Stopped as stopped:
                    series.status, series.reason = stopped.status, str(stopped)
                    workers.pop(subject).stop()
    finally:
        for worker in workers.values():
            worker.stop()


def run_round(plan: Plan, workload: Workload, versions: dict[str, str]) -> None:
    """Each round has new processes, since where things lie in memory moves the figures."""
    subjects = [subject for subject, series in workload.series.items() if series.status == "ok"]
    # Starting may be part of a single sample; and a user's processes share one memlock allowance.
    if workload.once or (workload.name.startswith("pin-") and os.geteuid() != 0):
        for subject in subjects:
            run_together(plan, workload, [subject], versions)
    else:
        run_together(plan, workload, subjects, versions)
