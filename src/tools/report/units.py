# SPDX-License-Identifier: BSD-2-Clause
"""Figures and names as people read them."""

from __future__ import annotations


def count(value: float) -> str:
    return f"{round(value):,}"


def short_count(value: float) -> str:
    for scale, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if value >= scale:
            return f"{value / scale:.4g}{suffix}"
    return count(value)


def counted(value: int, noun: str) -> str:
    return f"{value:,} {noun}{'' if value == 1 else 's'}"


def percent(value: float | None) -> str:
    if value is None:
        return "-"
    # So that 100% means all, and 0% none.
    return f"{min(max(value, 0.001), 0.999) if 0 < value < 1 else value:.1%}"


def duration(seconds: float) -> str:
    for unit, length in (("h", 3600), ("min", 60), ("s", 1), ("ms", 1e-3)):
        if seconds >= length:
            return f"{seconds / length:,.1f} {unit}"
    return f"{seconds * 1e6:.0f} us"


def size(value: float) -> str:
    for power, unit in ((40, "TiB"), (30, "GiB"), (20, "MiB"), (10, "KiB")):
        if value >= 1 << power:
            return f"{value / (1 << power):,.1f} {unit}".replace(".0 ", " ")
    return f"{round(value)} B"


def size_setting(power_of_two: int) -> str:
    """As REGCACHE_MAX_BYTES takes it."""
    return size(power_of_two).replace(",", "").replace(" ", "").replace("iB", "")


def printable(text: str) -> str:
    """No character of a name may steer a terminal, or start a line of its own."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
