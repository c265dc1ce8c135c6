# SPDX-License-Identifier: BSD-2-Clause
"""The last lines of scripts/test must never hide a failure or a skip."""

import json
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

SUMMARY = Path(__file__).resolve().parents[3] / "scripts" / "lib" / "summary.py"

PASSES = "[ RUN      ] a\n[       OK ] a\n"
SKIPS = "[ RUN      ] b\nskipped: no GPU\n[  SKIPPED ] b\n[  SKIPPED ] 1 test(s)\n[  SKIPPED ] b\n"
FAILS = "[ RUN      ] c\n[  FAILED  ] c\n[  FAILED  ] 1 test(s)\n[  FAILED  ] c\n"


def summarise(*tests: tuple[str, str]) -> tuple[int, list[str]]:
    with tempfile.NamedTemporaryFile("w") as log:
        for result, output in tests:
            print(json.dumps({"name": "t", "result": result, "stdout": output}), file=log)
        log.flush()
        done = subprocess.run([sys.executable, SUMMARY, log.name], capture_output=True, text=True)
    return done.returncode, done.stdout.splitlines()


class Summary(unittest.TestCase):
    def test_each_case_counts_once(self) -> None:
        self.assertEqual(
            summarise(("FAIL", PASSES + SKIPS + FAILS), ("OK", "a script")),
            (1, ["skipped: t: b: no GPU", "FAILED: t: c", "2 passed, 1 failed, 1 skipped"]),
        )

    def test_a_hang_after_the_last_case_is_a_failure(self) -> None:
        self.assertEqual(
            summarise(("TIMEOUT", PASSES)),
            (1, ["FAILED: t: TIMEOUT", "1 passed, 1 failed, 0 skipped"]),
        )

    def test_a_skipped_program_gives_its_reason(self) -> None:
        self.assertEqual(
            summarise(("SKIP", "looking\nQEMU is missing\n")),
            (0, ["skipped: t: QEMU is missing", "0 passed, 0 failed, 1 skipped"]),
        )


if __name__ == "__main__":
    unittest.main()
