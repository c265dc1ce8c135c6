# SPDX-License-Identifier: BSD-2-Clause
"""Sums up Meson's testlog.json: each skip with its reason, each failure, and the totals.

A cmocka program counts once for each of its cases, and any other test once.
"""

import json
import re
import sys
from dataclasses import dataclass, field

CASE = re.compile(r"\[ +(RUN|OK|FAILED|SKIPPED) +\] (.+)")
REASON = re.compile(r"\bskip(?:ped|ping)?: *(.+)", re.IGNORECASE)
NO_REASON = "no reason given"


@dataclass
class Tally:
    passed: int = 0
    failed: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)


def read_cases(program: str, output: str) -> Tally:
    """cmocka repeats failures and skips at its end, so only a result after a RUN counts."""
    tally = Tally()
    running, reason = None, NO_REASON
    for line in output.splitlines():
        case = CASE.search(line)
        if not case:
            if said := REASON.search(line):
                reason = said[1]
        elif case[1] == "RUN":
            running, reason = case[2], NO_REASON
        elif case[2] == running:
            if case[1] == "OK":
                tally.passed += 1
            elif case[1] == "FAILED":
                tally.failed.append(f"{program}: {running}")
            else:
                tally.skipped.append(f"{program}: {running}: {reason}")
            running = None
    return tally


def read_program(name: str, result: str, output: str) -> Tally:
    """The program's own result has the last word: it may crash after its last case."""
    tally = read_cases(name, output)
    if result == "SKIP":
        reasons = REASON.findall(output) or output.strip().splitlines() or [NO_REASON]
        tally.skipped = tally.skipped or [f"{name}: {reasons[-1]}"]
    elif result not in ("OK", "EXPECTEDFAIL"):
        tally.failed = tally.failed or [f"{name}: {result}"]
    elif tally.failed or not (tally.passed or tally.skipped):
        # Failed cases in a test that passed belong to a control, which is meant to fail.
        return Tally(passed=1)
    return tally


def main(path: str) -> int:
    total = Tally()
    with open(path, encoding="utf-8", errors="replace") as log:
        for line in log:
            test = json.loads(line)
            output = f"{test.get('stdout') or ''}\n{test.get('stderr') or ''}"
            tally = read_program(test["name"], test["result"], output)
            total.passed += tally.passed
            total.failed += tally.failed
            total.skipped += tally.skipped
    for skip in total.skipped:
        print(f"skipped: {skip}")
    for failure in total.failed:
        print(f"FAILED: {failure}")
    print(f"{total.passed} passed, {len(total.failed)} failed, {len(total.skipped)} skipped")
    return 1 if total.failed else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
