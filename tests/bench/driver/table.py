# SPDX-License-Identifier: BSD-2-Clause
"""A run as text."""

from results import NOTED_UNITS, OTHER, Run, Workload, show, three_digits
from targets import SET_AGAINST, Verdict


def aligned(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows)]
    return [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
        for row in rows
    ]


def figure_cell(workload: Workload, subject: str) -> str:
    series = workload.series.get(subject)
    if not series or series.status != "ok":
        return f"{series.status if series else '-'}     "
    low, high = series.quartiles()
    spread = 50 * (high - low) / series.median() if series.median() else 0
    return f"{show(series.median(), workload.unit)} {f'~{spread:.0f}%':>4}"


def ratio_cell(workload: Workload, subject: str) -> str:
    ratio = workload.ratio(subject)
    if not ratio:
        return "-"
    return f"{three_digits(ratio)}x" if ratio >= 0.1 else f"1/{three_digits(1 / ratio)}"


def figures(run: Run) -> list[str]:
    others = [subject for subject in run.subjects if subject != "regcache"]
    others = others if "regcache" in run.subjects else []
    rows = [["", *(f"{name}     " for name in run.subjects), *(f"vs {name}" for name in others)]]
    for name, workload in run.workloads.items():
        rows.append(
            [
                name,
                *(figure_cell(workload, subject) for subject in run.subjects),
                *(ratio_cell(workload, subject) for subject in others),
            ]
        )
    legend = "Medians, ~ half the range between the quartiles. Above 1x, regcache costs less."
    return [*aligned(rows), legend]


def remarks(run: Run) -> list[str]:
    lines = []
    for name, workload in run.workloads.items():
        for subject, series in workload.series.items():
            if series.status != "ok":
                lines.append(f"{name}, {subject}: {series.status}: {series.reason}")
            elif (more := series.other_figures()) and ("lru" not in more or subject == "regcache"):
                units = {key: NOTED_UNITS.get(key, workload.unit) for key in more}
                text = ", ".join(f"{key} {show(more[key], units[key])}" for key in more)
                lines.append(f"{name}, {subject}: {text}")
        if (other := workload.companion) and (other.series.samples or other.series.reason):
            text = f"{other.series.status}: {other.series.reason}"
            if other.series.status == "ok":
                text = show(other.series.median(), workload.unit)
            threads = "1 thread" if other.threads == 1 else f"{other.threads} threads"
            lines.append(f"{name}, beside {other.name} on {threads}: {text}")
    return lines


def count_cell(workload: Workload, subject: str) -> str:
    series = workload.instructions.get(subject)
    if not series or series.status != "ok":
        return series.status if series else "-"
    return f"{series.median():,.1f}"


def instructions(run: Run) -> list[str]:
    rows, reasons = [["instructions", *run.subjects]], []
    for name, workload in run.workloads.items():
        uncounted: dict[str, list[str]] = {}
        for subject, series in workload.instructions.items():
            if series.status != "ok":
                uncounted.setdefault(f"{series.status}: {series.reason}", []).append(subject)
        reasons += [f"{name}, {', '.join(who)}: {why}" for why, who in uncounted.items()]
        if any(series.status == "ok" for series in workload.instructions.values()):
            rows.append([name, *(count_cell(workload, subject) for subject in run.subjects)])
    if len(rows) == 1:
        return ["Callgrind counted nothing.", *reasons] if reasons else []
    legend = [
        "For each operation, by Callgrind: the workload's loop included, the kernel left out.",
        "Valgrind lets neither regcache nor UCX watch memory: regcache has the manual monitor.",
        "Nor has it rseq, so regcache's put takes the path with a locked instruction.",
    ]
    return [*aligned(rows), *legend, *reasons]


def targets(run: Run, verdicts: list[Verdict]) -> list[str]:
    lines = [
        f"{'met' if each.met else 'MISSED':6}  {each.workload:21}  "
        f"{three_digits(each.measured):>6} {each.measure} ({each.bound} {each.target:g})"
        for each in verdicts
    ]
    ucx = run.versions.get("ucx", SET_AGAINST)
    if lines and not ucx.startswith(SET_AGAINST):
        lines.append(f"The targets are set against {SET_AGAINST}; this run had {ucx}.")
    return lines


def render(run: Run, verdicts: list[Verdict]) -> str:
    versions = [f"{name}: {run.versions[name]}" for name in run.subjects if name in run.versions]
    if run.against:
        versions.append(f"{OTHER} is the library of {run.against}")
    machine = f"{run.machine()}; load average {run.load:.1f} at the start"
    parts = [[machine, *versions], figures(run), remarks(run), instructions(run)]
    parts.append(targets(run, verdicts))
    return "\n\n".join("\n".join(part) for part in parts if part)
