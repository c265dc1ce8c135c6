#!/usr/bin/env python3
# SPDX-License-Identifier: BSD-2-Clause
"""Usage: test_report.py REGCACHE_RUN REGCACHE_REPORT WORKLOAD [unittest's arguments]"""

import json
import os
import resource
import shutil
import signal
import struct
import subprocess
import sys
import tempfile
import time
import unittest
from html.parser import HTMLParser
from pathlib import Path
from typing import Any

RUN, REPORT, WORKLOAD = (str(Path(argument).absolute()) for argument in sys.argv[1:4])
# As release 1.1 wrote them. They are never made again: every later release must read these.
STORED = Path(__file__).parent / "format-1"
USED = "[!.]*.*.*-*.json"  # a report that is no placeholder
BUFFER = 64 << 10
CLEAN = {k: v for k, v in os.environ.items() if not k.startswith(("REGCACHE_", "UCX_", "PMI"))}
Json = dict[str, Any]


def variables(assignments: str) -> dict[str, str]:
    return dict(each.split("=") for each in assignments.split())


class Page(HTMLParser):
    def __init__(self, html: str) -> None:
        super().__init__()
        self.tags: list[str] = []
        self.attributes: set[str] = set()
        self.text = ""
        self.feed(html)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attrs}

    def handle_data(self, data: str) -> None:
        self.text += data


class Case(unittest.TestCase):
    def setUp(self) -> None:
        self.work = Path(tempfile.mkdtemp())
        self.addCleanup(shutil.rmtree, self.work)
        self.folder = self.work / "a job's" / "report"

    def outcomes(self) -> list[tuple[bool, int]]:
        return [(file["finished"], file["caches"][0]["hits"]) for file in self.files()]

    def afresh(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def command(self, script: str, *options: str) -> list[str]:
        return [RUN, "--report", str(self.folder), *options, WORKLOAD, *script.split(" ")]

    def work_on(self, script: str, *options: str, **env: str) -> str:
        done = subprocess.run(
            self.command(script, *options), env=CLEAN | env, capture_output=True, timeout=60
        )
        self.assertEqual((done.returncode, done.stderr), (0, b""))
        return done.stdout.decode()

    def files(self) -> list[Json]:
        return [json.loads(file.read_bytes()) for file in sorted(self.folder.glob("[!.]*.json"))]

    def report(self, *options: str, status: int = 0) -> str:
        done = subprocess.run(
            [sys.executable, REPORT, *options, self.folder], env=CLEAN, capture_output=True
        )
        self.assertEqual(done.returncode, status, done.stderr)
        self.assertNotIn(b"Traceback", done.stderr)
        return (done.stderr if status else done.stdout).decode()

    def job(self, *options: str) -> Json:
        job: Json = json.loads(self.report("--json", *options))
        return job

    def settings_advised(self) -> list[str | None]:
        return [advice["setting"] for advice in self.job()["advice"]]


class Recording(Case):
    def test_the_figures_are_the_programs(self) -> None:
        self.assertEqual(self.work_on("loop 10 5 close loop 4 2", PMI_RANK="3"), "closed\n")
        [file] = self.files()
        [cache] = file["caches"]
        self.assertEqual((file["version"], file["rank"], file["finished"]), (1, 3, True))
        self.assertEqual((cache["hits"], cache["misses"], cache["regs"]), (44, 14, 14))
        self.assertEqual((file["peak_pinned_bytes"], cache["peak_regions"]), (10 * BUFFER, 10))
        self.assertTrue(0 < cache["quartile_reg_ns"] <= cache["reg_ns"] / 7)
        self.assertEqual(file["samples"][-1][1:], [44, 14, 4 * BUFFER])
        self.assertEqual(len(list(self.folder.iterdir())), 1)

    def test_a_killed_process_leaves_a_whole_report_and_trace(self) -> None:
        with subprocess.Popen(self.command("loop 10 5 pause", "--trace"), env=CLEAN) as process:
            deadline = time.monotonic() + 60
            try:
                while not any(b'"hits":40' in f.read_bytes() for f in self.folder.glob(USED)):
                    self.assertLess(time.monotonic(), deadline)
                    time.sleep(0.002)
            finally:
                process.kill()
        job = self.job()
        self.assertEqual((job["hits"], job["sizing"]["gets"]), (40, 50))
        self.assertIn("had not ended", job["warnings"][0])

    def test_a_report_is_replaced_and_never_rewritten(self) -> None:
        with subprocess.Popen(self.command("loop 1 2 close stop loop 1 9"), env=CLEAN) as process:
            os.waitpid(process.pid, os.WUNTRACED)
            os.link(next(self.folder.glob(USED)), self.work / "first")
            process.send_signal(signal.SIGCONT)
        self.assertEqual(json.loads((self.work / "first").read_bytes())["caches"][0]["hits"], 1)
        self.assertEqual([file["caches"][0]["hits"] for file in self.files()], [9])

    def test_a_report_outlasts_an_exec(self) -> None:
        self.work_on("exec loop 1 3 close exec name unused")
        job = self.job()
        self.assertEqual((job["hits"], job["warnings"], len(self.files())), (2, [], 2))

    def test_a_program_may_end_without_exit_handlers_after_its_close(self) -> None:
        self.work_on("loop 2 3 close _exit")
        self.assertEqual(self.outcomes(), [(True, 4)])

    def test_it_is_not_finished_once_it_has_opened_a_cache_again(self) -> None:
        self.work_on("loop 2 3 close loop 1 1 _exit")
        self.assertEqual([file["finished"] for file in self.files()], [False])

    def test_a_wrapper_script_is_no_rank_of_its_own(self) -> None:
        command = [RUN, "--report", str(self.folder), "sh", "-c", '"$0" loop 1 2; ls; :', WORKLOAD]
        subprocess.run(command, env=CLEAN | {"PMI_RANK": "0"}, check=True, capture_output=True)
        job = self.job()
        self.assertEqual((job["rank_count"], job["hits"], job["warnings"]), (1, 1, []))

    def test_the_report_is_bounded(self) -> None:
        self.work_on(" ".join(f"name {n}{chr(1) * 60} loop 1 2 close" for n in range(40)))
        [file] = self.files()
        self.assertEqual((len(file["caches"]), file["caches"][-1]["name"]), (16, "others"))
        self.assertEqual(sum(cache["hits"] for cache in file["caches"]), 40)

    def test_gets_go_through_the_recorder_only_for_a_trace(self) -> None:
        for option, libraries in (("--trace", 2), ("--", 1)):
            command = [RUN, "--report", str(self.folder), option, "printenv", "LD_PRELOAD"]
            preloaded = subprocess.check_output(command, env=CLEAN, text=True).strip().split(":")
            ours = [path for path in preloaded if "/record/" in path]
            self.assertEqual(len(ours), libraries)
        defined = subprocess.check_output(["nm", "-D", "--defined-only", *ours], text=True)
        self.assertIn("regcache_open", defined)
        self.assertNotRegex(defined, "regcache_(get|put)")


class Host(Case):
    """A sanitizer's own runtime objects to these."""

    def test_a_forked_child_reports_only_its_own(self) -> None:
        self.work_on("loop 2 3 fork loop 5 2", "--trace")
        self.assertCountEqual([file["caches"][0]["hits"] for file in self.files()], [4, 5])
        job = self.job()
        self.assertEqual(job["sizing"]["gets"], 16)
        self.assertEqual(job["peak_pinned_bytes"]["greatest_host"], 7 * BUFFER)
        self.afresh()
        self.work_on("loop 2 3 fork")
        self.assertEqual(len(self.files()), 1)

    def test_a_report_that_cannot_be_written_is_said_once_and_harms_nothing(self) -> None:
        done = subprocess.run(
            self.command("loop 2 3 close"),
            env=CLEAN,
            capture_output=True,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)),
        )
        self.assertEqual((done.returncode, done.stdout), (0, b"closed\n"))
        self.assertRegex(done.stderr, rb"^regcache: cannot write [^\n]*: File too large\n$")
        self.assertEqual(list(self.folder.iterdir()), [])

    def test_no_thread_is_left_after_a_close_or_a_suspend(self) -> None:
        self.work_on("loop 2 3 close alone loop 2 3 suspend alone")
        self.assertEqual(self.outcomes(), [(True, 8)])

    def test_exit_does_not_wait_for_a_caches_lock_for_ever(self) -> None:
        self.work_on("loop 2 3 stuck")

    def test_the_child_of_a_raw_fork_can_close_a_traced_cache(self) -> None:
        self.work_on("loop 2 3 raw_close", "--trace")


class Replay(Case):
    def test_it_matches_the_run_and_foretells_runs_at_other_limits(self) -> None:
        script = "mixed 200 5000 device 90"
        self.work_on(script, "--trace", REGCACHE_MAX_BYTES="2M")
        job = self.job()
        sizing = job["sizing"]
        self.assertEqual(sizing["gets"], 5090)
        self.assertEqual(sizing["recorded_hit_rate"], job["hit_rate"])
        self.assertAlmostEqual(sizing["replayed_hit_rate"], job["hit_rate"], delta=0.001)
        self.assertGreater(sizing["unlimited_hit_rate"], job["hit_rate"] + 0.3)
        for key, name, limit in (("by_bytes", "BYTES", 8 << 20), ("by_regions", "REGIONS", 16)):
            [foretold] = [point["hit_rate"] for point in sizing[key] if point["limit"] == limit]
            self.afresh()
            self.work_on(script, **{f"REGCACHE_MAX_{name}": str(limit)})
            self.assertAlmostEqual(self.job()["hit_rate"], foretold, delta=0.005)

    def test_it_matches_a_run_on_threads(self) -> None:
        self.work_on("threads 8000", "--trace")
        sizing = self.job()["sizing"]
        self.assertEqual((sizing["gets"], sizing["replayed_hit_rate"]), (16000, 1 - 32 / 16000))

    def test_a_trace_stops_at_its_size(self) -> None:
        self.work_on("loop 4 1000", "--trace-size", "8 KiB")
        [trace] = self.folder.glob("*.trace")
        self.assertEqual(trace.stat().st_size, 8 << 10)
        job = self.job()
        self.assertEqual((job["hits"], job["sizing"]["traces_full"]), (3996, 1))
        self.assertIn("filled up", self.report())

    def test_only_so_many_traces_are_replayed(self) -> None:
        for rank in range(3):
            self.work_on("loop 4 10", "--trace", PMI_RANK=str(rank))
        sizing = self.job("--traces", "2")["sizing"]
        self.assertEqual((sizing["traces"], sizing["traces_replayed"]), (3, 2))
        self.assertIsNone(self.job("--traces", "0")["sizing"])


class Advice(Case):
    def test_a_job_that_hits_is_told_to_change_nothing(self) -> None:
        self.work_on("loop 100 20 shared 50 device 900")
        self.assertTrue(self.report().endswith("What to change\n  Nothing.\n"))

    def test_following_it_brings_the_hits(self) -> None:
        for script, option, setting, advised in (
            ("loop 100 20", "--trace", "REGCACHE_MAX_BYTES=1M", "REGCACHE_MAX_BYTES=8M"),
            ("loop 100 20", "--trace", "REGCACHE_MAX_REGIONS=9", "REGCACHE_MAX_REGIONS=128"),
            ("loop 100 20", "--", "REGCACHE_MAX_BYTES=4M", "REGCACHE_MAX_BYTES=8M"),
            ("loop 100 20", "--", "REGCACHE_MAX_REGIONS=60", "REGCACHE_MAX_REGIONS=128"),
            ("shared 200", "--", "", "REGCACHE_KEEP_SHARED=1"),
        ):
            with self.subTest(advised, option=option):
                self.afresh()
                self.work_on(script, option, **variables(setting))
                settings = [s for s in self.settings_advised() if s != "ulimit -l unlimited"]
                self.assertEqual(settings, [advised])
                self.afresh()
                self.work_on(script, **variables(advised))
                job = self.job()
                self.assertGreaterEqual(job["hit_rate"], 0.95)
                self.assertEqual(job["advice"], [])

    def test_a_trace_that_lacks_the_trouble_does_not_hide_it(self) -> None:
        self.work_on("loop 4 200 loop 100 20", "--trace-size=8K", REGCACHE_MAX_BYTES="4M")
        self.assertIn("REGCACHE_MAX_BYTES=8M", self.settings_advised())
        self.assertNotRegex(self.report(), "% enough(?! at first)")

    def test_one_rank_that_lacks_room_is_heard_among_busier_ones(self) -> None:
        for rank, script in enumerate(("loop 100 3", "loop 4 9000")):
            self.work_on(script, "--trace", REGCACHE_MAX_BYTES="1M", PMI_RANK=str(rank))
        self.assertIn("REGCACHE_MAX_BYTES=8M", self.settings_advised())

    def test_a_rank_that_was_not_traced_is_heard_too(self) -> None:
        self.work_on("loop 4 100", "--trace", REGCACHE_MAX_BYTES="4M", PMI_RANK="0")
        self.work_on("loop 100 3", REGCACHE_MAX_BYTES="4M", PMI_RANK="1")
        self.assertIn("REGCACHE_MAX_BYTES=8M", self.settings_advised())

    def test_settings_that_are_misspelt_or_differ_are_named(self) -> None:
        self.work_on("loop 1 2", PMI_RANK="0", **{'REGCACHE_MAX_"BYTE': "1"})
        self.work_on("loop 1 2", PMI_RANK="1")
        self.work_on("loop 1 2", PMI_RANK="2", REGCACHE_MAX_BYTES="1M")
        self.assertEqual(
            self.job()["warnings"],
            [
                "1 rank had other settings: rank 2.",
                'Not understood, perhaps misspelt: REGCACHE_MAX_"BYTE.',
            ],
        )

    def test_other_causes_are_named(self) -> None:
        for script, setting, words in (
            ("churn 200", "", "MALLOC_TRIM_THRESHOLD_"),
            ("churn 200", "MALLOC_TRIM_THRESHOLD_=-1", "It unmaps them itself"),
            ("limit 50 loop 100 20", "", "no setting helps"),
            ("full 10 loop 100 20", "", "the device refused"),
            ("loop 10 20", "REGCACHE_DISABLE=Yes", "unset REGCACHE_DISABLE"),
            ("loop 10 20", "UCX_RCACHE_ENABLE=y", "unset UCX_RCACHE_ENABLE"),
            ("name unused", "", "No rank registered memory"),
        ):
            with self.subTest(words):
                self.afresh()
                self.work_on(script, **variables(setting))
                [advice] = self.job()["advice"]
                self.assertIn(words, f"{advice['setting']} {advice['why']}")


class Reading(Case):
    def store(self) -> Json:
        shutil.copytree(STORED, self.folder)
        return self.files()[0]

    def test_format_1_is_read_whole(self) -> None:
        self.store()
        job = self.job()
        self.assertEqual((job["skipped"], job["warnings"]), ([], []))
        self.assertEqual((job["rank_count"], job["hits"], job["misses"]), (1, 126, 86))
        self.assertEqual(job["peak_pinned_bytes"]["greatest_rank"], 1179648)
        self.assertEqual(job["sizing"]["gets"], 212)
        self.assertEqual(job["sizing"]["recorded_hit_rate"], 126 / 212)
        # This one does not depend on how the cache chooses what to evict.
        self.assertEqual(job["sizing"]["unlimited_hit_rate"], 162 / 212)

    def test_bad_files_are_named_and_skipped(self) -> None:
        good = self.store()
        text, trace = json.dumps(good).encode(), next(STORED.glob("*.trace")).read_bytes()
        bad = {
            "cut.json": (text[:-9], "cut short"),
            "empty.json": (b"", "empty"),
            "notes.txt": (b"\xff\xfe\x00", "not JSON"),
            "other.json": (b"[1]", "not a process's report"),
            "deep.json": (b"[" * 100000, "not JSON"),
            "huge.json": (b" " * (2 << 20), "over 1 MiB"),
            "newer.json": (json.dumps(good | {"version": 2}).encode(), "format 2"),
            "rank.json": (json.dumps(good | {"rank": "7"}).encode(), "'rank'"),
            "less.json": (json.dumps(good | {"peak_pinned_bytes": -1}).encode(), "out of range"),
            "caches.json": (json.dumps(good | {"caches": [3]}).encode(), "'name'"),
            "samples.json": (json.dumps(good | {"samples": [[1, 2.5, 3, 4]]}).encode(), "samples"),
            "cut.trace": (trace[:-1], "cut short"),
            "other.trace": (text, "not a trace"),
            "newer.trace": (trace[:16] + struct.pack("<I", 2) + trace[20:], "format 2"),
            "kind.trace": (trace[:72] + b"\x63" + trace[73:], "record 1 cannot be replayed"),
        }
        expected = self.job()
        for name, (data, _) in bad.items():
            (self.folder / name).write_bytes(data)
        os.mkfifo(self.folder / "fifo.json")
        (self.folder / ".being-written.json").write_bytes(text[:9])
        job = self.job()
        skipped = {each["file"]: each["why"] for each in job["skipped"]}
        self.assertEqual(skipped.pop("fifo.json"), "it is not a file")
        self.assertEqual(skipped.keys(), bad.keys())
        for name, (_, why) in bad.items():
            self.assertIn(why, skipped[name])
        self.assertEqual(job["counts"], expected["counts"])
        self.assertEqual(job["sizing"]["by_bytes"], expected["sizing"]["by_bytes"])
        self.assertIn("cut.json", self.report())

    def test_a_folder_with_no_report_is_an_error(self) -> None:
        self.assertIn("No such file", self.report(status=1))
        self.folder.mkdir(parents=True)
        (self.folder / "cut.json").write_text("{")
        self.assertRegex(self.report(status=1), "(?s)skipped cut.json.*holds no report")

    def test_names_stay_text(self) -> None:
        name = '</td><script>"\\\'&\x1b[2J\né'
        self.work_on(f"name {name}\udcff loop 1 2")
        (self.folder / "<img src=x>\x1b\udcff").touch()
        self.assertEqual(self.job()["caches"][0]["name"], name + "\ufffd")
        shown = '</td><script>"\\\'&\\x1b[2J\\né'
        text, page = self.report(), Page(self.report("--html"))
        self.assertIn(shown, text)
        self.assertNotIn("\x1b", text)
        self.assertIn(shown, page.text)
        self.assertFalse({"script", "img"} & set(page.tags))

    def test_the_page_has_its_plots_and_needs_nothing_else(self) -> None:
        self.store()
        page = Page(self.report("--html"))
        self.assertEqual(page.tags.count("svg"), 8)
        self.assertEqual(page.tags.count("polyline"), 5)
        self.assertFalse({"src", "href"} & page.attributes or "url(" in page.text)


class ManyRanks(Case):
    def test_ten_thousand_ranks_fit_a_page_that_names_the_odd_ones(self) -> None:
        self.work_on("loop 10 100")
        [usual] = self.files()
        self.afresh()
        self.folder.mkdir()
        for rank in set(range(10000)) - {17}:
            hits = 90 if rank == 4242 else 985 + rank % 10
            cache = usual["caches"][0] | {"hits": hits, "misses": 1000 - hits}
            file = usual | {"rank": rank, "ranks": 10000, "host": f"node{rank // 100}"}
            file |= {"caches": [cache], "samples": [[500, hits, 1000 - hits, 0]]}
            file["peak_pinned_bytes"] = (500 if rank == 9001 else 10) * BUFFER
            (self.folder / f"{rank}.json").write_text(json.dumps(file))
        text = self.report()
        self.assertIn("9,999 ranks on 100 hosts", text)
        self.assertIn("1 of 10,000 ranks left no report: rank 17.", text)
        self.assertLess(len(text.splitlines()), 40)
        job = self.job()
        self.assertEqual(job["timeline"][-1]["hits"], job["hits"])
        self.assertEqual(
            {(odd["rank"], odd["host"], odd["differences"][0]) for odd in job["outliers"]},
            {
                (4242, "node42", "hit rate 9.0% (median 98.9%)"),
                (9001, "node90", "peak pinned 31.2 MiB (median 640 KiB)"),
            },
        )


if __name__ == "__main__":
    unittest.main(argv=[sys.argv[0], *sys.argv[4:]])
