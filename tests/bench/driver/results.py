# SPDX-License-Identifier: BSD-2-Clause
"""What a run measured."""

import statistics
from dataclasses import dataclass, field

SUBJECTS = ("regcache", "ucx", "ompi", "none", "floor")
PEERS = ("ucx", "ompi")
COUNTS = ("ops", "regs", "deregs")


@dataclass
class Series:
    """One subject's samples of one workload. Each has a "value", the COUNTS, and maybe more."""

    samples: list[dict[str, float]] = field(default_factory=list)
    status: str = "ok"  # or "skip" or "fail"
    reason: str = ""

    def values(self, figure: str = "value") -> list[float]:
        return [sample[figure] for sample in self.samples]

    def median(self, figure: str = "value") -> float:
        return statistics.median(self.values(figure))

    def quartiles(self) -> tuple[float, float]:
        if len(self.samples) < 2:
            return self.median(), self.median()
        low, _, high = statistics.quantiles(self.values(), n=4, method="inclusive")
        return low, high

    def other_figures(self) -> dict[str, float]:
        names = [name for name in self.samples[0] if name != "value" and name not in COUNTS]
        return {name: self.median(name) for name in names}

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
class Workload:
    name: str
    about: str
    unit: str
    threads: int
    once: bool  # a process gives only one sample
    series: dict[str, Series] = field(default_factory=dict)
    alone: Series | None = None  # regcache on one thread, taking turns with the subjects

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
        return {
            "about": self.about,
            "unit": self.unit,
            "threads": self.threads,
            "subjects": {subject: series.to_json() for subject, series in self.series.items()},
            **({"alone": self.alone.to_json()} if self.alone else {}),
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
