# SPDX-License-Identifier: BSD-2-Clause
"""Runs the benchmark briefly. Checks the shape of its output and its counts, never its times."""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

DRIVER = Path(__file__).parent / "driver" / "main.py"
WORKERS = Path(sys.argv[1]).parent


def drive(*arguments: str, **variables: str) -> tuple[int, str, Any, str]:
    """Returns the status, the output, the JSON and the chart."""
    with tempfile.TemporaryDirectory() as folder:
        data, chart = Path(folder, "out.json"), Path(folder, "out.svg")
        options = [f"--workers={WORKERS}", f"--json={data}", f"--svg={chart}", "--patience=100"]
        done = subprocess.run(
            [sys.executable, str(DRIVER), *options, "-r1", "--samples=2", "--ms=1", *arguments],
            env={**os.environ, **variables},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        if not data.exists():
            return done.returncode, done.stdout, None, ""
        return done.returncode, done.stdout, json.loads(data.read_text()), chart.read_text("utf-8")


class Smoke(unittest.TestCase):
    def test_every_workload_runs_and_hits_or_misses_as_it_says(self) -> None:
        status, output, data, _ = drive("-s", "regcache,none,floor", "--threads=3")
        self.assertEqual(status, 0, output)
        self.assertEqual(data["workloads"]["threads-own"]["threads"], 3)
        self.assertGreater(len(data["workloads"]), 40)
        for name, workload in data["workloads"].items():
            ours = workload["subjects"]["regcache"]
            with self.subTest(name):
                if ours["status"] == "skip" and name.startswith(("pin", "host", "map-1t", "hit-1")):
                    print(f"left out {name}: {ours['reason']}")
                    continue
                self.assertEqual(ours["status"], "ok")
                self.assertGreater(ours["ops"], 0)
                self.assertLessEqual(ours["quartiles"][0], ours["median"])
                if name.startswith(("hit-", "threads-", "tail-", "denied-")):
                    self.assertEqual((ours["regs"], len(ours["samples"])), (0, 2))
                    if "-key" not in name:
                        uncached = workload["subjects"]["none"]
                        self.assertEqual(uncached["regs"], uncached["ops"])
                if name.startswith(("map-cached", "vmas-", "pin-fresh")):
                    self.assertEqual(ours["regs"], ours["ops"])
        self.assertEqual(data["workloads"]["trace-loop"]["subjects"]["regcache"]["lru"], 0)

    def test_peers_get_ratios_verdicts_and_bars(self) -> None:
        peers = [peer for peer in ("ucx", "ompi") if (WORKERS / f"bench-{peer}").exists()]
        status, output, data, chart = drive("hit-one", "miss-scattered", "trace-skewed")
        self.assertEqual(status, 0, output)
        hit = data["workloads"]["hit-one"]
        for peer in peers:
            medians = [hit["subjects"][subject]["median"] for subject in (peer, "regcache")]
            self.assertAlmostEqual(hit["ratios"][peer], medians[0] / medians[1])
            self.assertEqual(data["workloads"]["miss-scattered"]["subjects"][peer]["status"], "ok")
            # Both evict in LRU order, so they check the simulation.
            trace = data["workloads"]["trace-skewed"]["subjects"][peer]
            self.assertAlmostEqual(trace["median"], trace["lru"], delta=0.1)
        judged = [target["workload"] for target in data["targets"]]
        self.assertEqual(judged, ["hit-one", "miss-scattered"] if "ucx" in peers else [])
        for target in data["targets"]:
            self.assertEqual(target["met"], target["measured"] >= target["target"])
        shapes = ElementTree.fromstring(chart).findall("{http://www.w3.org/2000/svg}rect")
        self.assertEqual(len(shapes), 1 + 2 * (1 + len(peers)))

    def test_two_threads_are_compared_with_one_that_took_turns_with_them(self) -> None:
        status, output, data, _ = drive("-s", "regcache", "threads-own")
        self.assertEqual(status, 0, output)
        workload = data["workloads"]["threads-own"]
        gain = 2 * workload["companion"]["median"] / workload["subjects"]["regcache"]["median"]
        expected = [gain] if data["machine"]["cpus"] > 1 else []
        self.assertEqual([target["measured"] for target in data["targets"]], expected)

    def test_a_cache_that_misses_gets_no_figure_for_hits(self) -> None:
        status, output, data, _ = drive("-s", "regcache", "hit-one", REGCACHE_DISABLE="1")
        self.assertEqual(status, 1, output)
        ours = data["workloads"]["hit-one"]["subjects"]["regcache"]
        self.assertEqual(sorted(ours), ["reason", "status"])
        self.assertIn("registrations in", ours["reason"])

    def test_denied_workloads_run_on_the_hooks_alone_and_have_targets(self) -> None:
        status, output, data, _ = drive("denied")
        self.assertEqual(status, 0, output)
        self.assertIn("monitor auto: hooks (incomplete)", data["subjects"]["regcache"])
        names = list(data["workloads"])
        self.assertEqual(len(names), 5)
        if (WORKERS / "bench-ucx").exists():
            expected = names if data["machine"]["cpus"] > 1 else names[:3]
            self.assertEqual([target["workload"] for target in data["targets"]], expected)

    def test_another_monitor_gets_no_figure_for_a_denied_workload(self) -> None:
        status, output, data, _ = drive("-sregcache", "denied-hit-one", REGCACHE_MONITOR="hooks")
        self.assertEqual(status, 0, output)
        ours = data["workloads"]["denied-hit-one"]["subjects"]["regcache"]
        self.assertEqual(ours["status"], "skip")

    def test_the_worker_can_be_given_to_a_loader(self) -> None:
        worker = WORKERS / "bench-regcache"
        loader = re.search(rb"/[!-~]*/ld[!-~]*\.so\.\d", worker.read_bytes())
        assert loader
        command = shlex.join([loader[0].decode(), str(worker)])
        status, output, data, _ = drive("-sregcache", "--regcache", command, "hit-one", "open")
        self.assertEqual(status, 0, output)
        results = [each["subjects"]["regcache"] for each in data["workloads"].values()]
        self.assertEqual([each["status"] for each in results], ["ok", "skip"])
        self.assertIn("loader", results[1]["reason"])

    def test_bad_arguments_are_named(self) -> None:
        for arguments in (
            ["hit-none"],
            ["-s", "nobody"],
            ["--threads", "0"],
            ["--json", "/"],
            ["--regcache", "/no/such/worker"],
        ):
            status, output, data, _ = drive(*arguments)
            self.assertEqual((status, data), (2, None))
            self.assertIn(arguments[-1], output.splitlines()[-1])


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
