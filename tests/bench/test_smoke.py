# SPDX-License-Identifier: BSD-2-Clause
"""Runs the benchmark briefly. Checks the shape of its output and its counts, never its times."""

import importlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

DRIVER = Path(__file__).parent / "driver" / "main.py"
WORKERS = Path(sys.argv[1]).parent
BUILD = WORKERS.resolve().parents[1]
LIBRARY = BUILD / "src" / "libregcache.so.1"
MAY_SKIP = ("pin", "pool", "host", "map-1t", "hit-1")


def drive(*arguments: str, **variables: str) -> tuple[int, str, Any, str]:
    """Returns the status, the output, the JSON and the chart."""
    with tempfile.TemporaryDirectory() as folder:
        data, chart = Path(folder, "out.json"), Path(folder, "out.svg")
        options = [f"--workers={WORKERS}", f"--json={data}", f"--svg={chart}", "--patience=100"]
        done = subprocess.run(
            [sys.executable, str(DRIVER), *options, "-r1", "--samples=2", "--ms=1", *arguments],
            env={**os.environ, "BENCH_POOL_MIB": "1", **variables},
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
                if ours["status"] == "skip" and name.startswith(MAY_SKIP):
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
                if name.startswith(("map-cached", "vmas-", "pin-fresh", "pool-")):
                    self.assertEqual(ours["regs"], ours["ops"])
                if name.startswith("cuda-"):
                    self.assertEqual(ours["regs"], 0)
                    self.assertIn(ours["driver_calls"], (1, 2))
                if name.startswith("pool-"):
                    self.assertGreater(min(ours["serial"], ours["flush"], ours["serial_flush"]), 0)
        self.assertEqual(data["workloads"]["trace-loop"]["subjects"]["regcache"]["lru"], 0)
        self.check_noted_figures(data["workloads"])

    def check_noted_figures(self, workloads: Any) -> None:
        interrupts = Path("/proc/interrupts")
        counted = interrupts.exists() and "Function call interrupts" in interrupts.read_text()
        for name, workload in workloads.items():
            if not name.startswith(("tail-", "vmas-")):
                continue
            for subject, figures in workload["subjects"].items():
                with self.subTest(name, subject=subject):
                    self.assertLessEqual(figures["p50"], figures["max"])
                    self.assertEqual("first" in figures, name.startswith("vmas-"))
                    self.assertEqual("interruptions" in figures, counted and "tail-" in name)

    def test_targets_selects_every_workload_that_has_one(self) -> None:
        status, output, _, _ = drive("--list", "-sregcache", "targets")
        self.assertEqual(status, 0, output)
        sys.path.insert(0, str(DRIVER.parent))
        expected = importlib.import_module("targets").WORKLOADS
        self.assertEqual({line.split()[0] for line in output.splitlines()}, expected)

    def test_upper_bounds_are_judged_on_their_own_figures(self) -> None:
        names = ("host-arena", "threads-key-1k", "vmas-first-2k", "tail-evict-burst")
        status, output, data, _ = drive("-sregcache,none", *names)
        self.assertEqual(status, 0, output)
        arena, key, vmas, tail = (data["workloads"][name]["subjects"] for name in names)
        plain = data["workloads"]["threads-key-1k"]["companion"]
        self.assertEqual((plain["workload"], plain["threads"]), ("threads-1k", 2))
        expected = {
            "host-arena": arena["regcache"]["median"] / arena["none"]["median"],
            "vmas-first-2k": vmas["regcache"]["max"] / 1e6,
        }
        if data["machine"]["cpus"] > 1:
            expected["threads-key-1k"] = key["regcache"]["median"] / plain["median"]
            if "interruptions" in tail["regcache"]:
                expected["tail-evict-burst"] = tail["regcache"]["interruptions"]
        self.assertCountEqual([target["workload"] for target in data["targets"]], expected)
        for target in data["targets"]:
            self.assertAlmostEqual(target["measured"], expected[target["workload"]])
            self.assertEqual(target["met"], target["measured"] <= target["target"])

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
        self.assertEqual(len(data["targets"]), 1 if data["machine"]["cpus"] > 1 else 0)
        for target in data["targets"]:
            self.assertAlmostEqual(target["measured"], gain)

    def test_a_cache_that_misses_gets_no_figure_for_hits(self) -> None:
        status, output, data, _ = drive("-s", "regcache", "hit-one", REGCACHE_DISABLE="1")
        self.assertEqual(status, 1, output)
        ours = data["workloads"]["hit-one"]["subjects"]["regcache"]
        self.assertEqual(sorted(ours), ["reason", "status"])
        self.assertIn("registrations in", ours["reason"])

    def test_a_cache_that_keeps_nothing_gets_no_figure_for_the_host(self) -> None:
        names = ("host-arena", "host-glibc")
        status, output, data, _ = drive("-sregcache", *names, REGCACHE_DISABLE="1")
        self.assertEqual(status, 1, output)
        for name in names:
            ours = data["workloads"][name]["subjects"]["regcache"]
            self.assertIn("registered again", ours["reason"])

    def test_a_cache_that_misses_a_discard_gets_no_figure_for_it(self) -> None:
        arguments = ("-sregcache", "--ms=20", "tail-discard")
        status, output, _, _ = drive(*arguments, REGCACHE_MONITOR="manual")
        self.assertEqual(status, 1, output)
        self.assertIn("a get after a page change was a hit", output)

    def test_another_build_gets_a_column_and_a_ratio(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            shutil.copy(LIBRARY, folder)
            status, output, data, _ = drive("-sregcache", "--against", folder, "hit-one")
        self.assertEqual(status, 0, output)
        self.assertIn("vs other", output)
        hit = data["workloads"]["hit-one"]
        medians = [hit["subjects"][subject]["median"] for subject in ("other", "regcache")]
        self.assertAlmostEqual(hit["ratios"]["other"], medians[0] / medians[1])

    def test_a_build_is_not_compared_with_itself_unawares(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            copy = shutil.copy(LIBRARY, folder)
            arguments = ("-sregcache", "--against", copy, "hit-one")
            status, output, data, _ = drive(*arguments, LD_PRELOAD=str(LIBRARY))
        self.assertEqual((status, data), (2, None))
        self.assertIn(f"loaded {LIBRARY.resolve()} in place of", output)

    @unittest.skipUnless(shutil.which("valgrind"), "valgrind is not installed")
    def test_instructions_are_counted_for_the_operations_alone(self) -> None:
        names = ("hit-one", "map-cached")
        status, output, data, _ = drive("-sregcache,none", "--instructions", *names)
        self.assertEqual(status, 0, output)
        hit, mapped = (data["workloads"][name]["instructions"] for name in names)
        self.assertEqual((hit["regcache"]["status"], hit["none"]["status"]), ("ok", "ok"), output)
        self.assertEqual((hit["regcache"]["ops"], hit["regcache"]["regs"]), (20000, 0))
        # The bare loop is the same each time round, so anything else would leave a fraction.
        self.assertAlmostEqual(hit["none"]["median"], round(hit["none"]["median"]), delta=0.01)
        self.assertGreater(hit["regcache"]["median"], hit["none"]["median"])
        self.assertIn("monitor manual", data["counted_subjects"]["regcache"])
        self.assertIn("needs a monitor", mapped["regcache"]["reason"])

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
            ["--against", "no-such-revision"],
            ["--against", str(DRIVER.parent)],
            ["--against", str(DRIVER)],
            ["--against", str(BUILD), "-s", "none"],
        ):
            status, output, data, _ = drive(*arguments)
            self.assertEqual((status, data), (2, None))
            self.assertIn(arguments[-1], output.splitlines()[-1])


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
