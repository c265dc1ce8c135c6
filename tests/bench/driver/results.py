# SPDX-License-Identifier: BSD-2-Clause
"""What a run measured."""

import statistics
from dataclasses import dataclass, field

SUBJECTS = ("regcache", "ucx", "ompi", "none", "floor")
OTHER = "other"  # regcache's worker on another build of the library
PEERS = ("ucx", "ompi")
COUNTS = ("ops", "regs", "deregs")
INTERRUPTIONS = "interruptions"
# Every other noted figure has its workload's unit.
NOTED_UNITS = {INTERRUPTIONS: "a second", "driver_calls": "a hit"}


@dataclass
class Series:
    """One subject's samples of one workload. Each has a "value", the COUNTS, and maybe more."""

    samples: list[dict[str, float]] = field(default_factory=list)
    starts: list[int] = field(default_factory=list)  # where each process's samples begin
    status: str = "ok"  # or "skip" or "fail"
    reason: str = ""

    def values(self, figure: str = "value") -> list[float]:
        return [sample[figure] for sample in self.samples]

    def median(self) -> float:
        return statistics.median(self.values())

    def quartiles(self) -> tuple[float, float]:
        if len(self.samples) < 2:
            return self.median(), self.median()
        low, _, high = statistics.quantiles(self.values(), n=4, method="inclusive")
        return low, high

    def summary(self, figure: str) -> float:
        """A median of the samples would hide an event that most of them are too short to meet."""
        values = self.values(figure)
        if figure == INTERRUPTIONS:
            return statistics.mean(values)
        if figure == "max":
            bounds = zip(self.starts, [*self.starts[1:], len(values)])
            return statistics.median(max(values[start:end]) for start, end in bounds)
        return statistics.median(values)

    def other_figures(self) -> dict[str, float]:
        names = [name for name in self.samples[0] if name != "value" and name not in COUNTS]
        return {name: self.summary(name) for name in names}

    def to_json(self) -> dict[str, object]:
        if self.status != "ok":
            return {"status": self.status, "reason": self.reason}
        return {
            "status": self.status,
            "median": self.median(),
            "quartiles": self.quartiles(),
            "samples": self.values(),
            **{count: int(sum(self.values(count))) for count in COUNTS},
            **self.other_figures(),
        }


@dataclass
class Companion:
    """A workload's baseline under regcache, which takes turns with the subjects.

    The machine's speed drifts too much to compare with a figure from another part of the run.
    """

    name: str
    threads: int
    series: Series = field(default_factory=Series)

    def to_json(self) -> dict[str, object]:
        return {"workload": self.name, "threads": self.threads, **self.series.to_json()}


@dataclass
class Workload:
    name: str
    about: str
    unit: str
    threads: int
    once: bool  # a process gives only one sample
    companion: Companion | None
    series: dict[str, Series] = field(default_factory=dict)
    instructions: dict[str, Series] = field(default_factory=dict)  # one sample for each subject

    def median(self, subject: str) -> float | None:
        series = self.series.get(subject)
        return series.median() if series and series.status == "ok" else None

    def ratio(self, other: str) -> float | None:
        """The other's cost over regcache's, so above 1 regcache is better. A rate has none."""
        ours, theirs = self.median("regcache"), self.median(other)
        if not ours or not theirs or other == "regcache" or self.unit.startswith("%"):
            return None
        return theirs / ours

    def to_json(self) -> dict[str, object]:
        ratios = {subject: self.ratio(subject) for subject in self.series}
        counts = {subject: series.to_json() for subject, series in self.instructions.items()}
        return {
            "about": self.about,
            "unit": self.unit,
            "threads": self.threads,
            "subjects": {subject: series.to_json() for subject, series in self.series.items()},
            **({"companion": self.companion.to_json()} if self.companion else {}),
            **({"instructions": counts} if counts else {}),
            "ratios": {subject: ratio for subject, ratio in ratios.items() if ratio},
        }


@dataclass
class Run:
    cpu: str
    cpus: int
    kernel: str
    load: float  # the average, as the run began
    subjects: list[str]
    workloads: dict[str, Workload]
    versions: dict[str, str] = field(default_factory=dict)
    counted_versions: dict[str, str] = field(default_factory=dict)  # under Callgrind
    against: str | None = None  # what the user called the subject OTHER

    def machine(self) -> str:
        return f"{self.cpu}, {self.cpus} CPUs, Linux {self.kernel}"


def three_digits(value: float) -> str:
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"


def show(value: float, unit: str) -> str:
    if unit == "ns":
        for scale, name in ((1e9, "s"), (1e6, "ms"), (1e3, "us")):
            if value >= scale:
                return f"{three_digits(value / scale)} {name}"
    if unit.startswith("%"):
        return f"{value:.1f}%"
    return f"{three_digits(value)} {'B' if unit == 'bytes' else unit}"
