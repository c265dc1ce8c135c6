#!/usr/bin/env python3
# SPDX-License-Identifier: BSD-2-Clause
"""Usage: test_info.py REGCACHE_INFO SANDBOXED VERSION [unittest's arguments]"""

import json
import os
import re
import resource
import subprocess
import sys
import unittest
from typing import Any

INFO, SANDBOXED, VERSION = sys.argv[1:4]
SANITIZED = os.environ.get("SANITIZED") == "true"
IN_GUEST = os.uname().nodename == "rdma-vm"
Report = dict[str, Any]


def run(
    *args: str, deny: str = "", **env: str
) -> "subprocess.CompletedProcess[bytes]":
    clean = {k: v for k, v in os.environ.items() if not k.startswith("REGCACHE_")}
    prefix = [SANDBOXED, deny] if deny else []
    done = subprocess.run(
        [*prefix, INFO, *args], env=clean | env, capture_output=True, check=False
    )
    if done.returncode == 77:
        raise unittest.SkipTest(done.stdout.decode())
    return done


def by_name(items: list[Report]) -> dict[str, Report]:
    return {item["name"]: item for item in items}


class Case(unittest.TestCase):
    def report(self, *args: str, status: int = 0, deny: str = "", **env: str) -> Report:
        done = run("--json", *args, deny=deny, **env)
        self.assertEqual(done.returncode, status, done.stdout + done.stderr)
        report: Report = json.loads(done.stdout.decode("utf-8"))
        return report

    def require(self, condition: object, reason: str) -> None:
        """Skips for want of something that CI has."""
        if not condition and os.environ.get("CI") == "true" and not SANITIZED:
            self.fail(f"CI must not skip: {reason}")
        if not condition:
            self.skipTest(reason)

    def require_auto(self) -> None:
        problem = by_name(self.report()["monitors"])["auto"]["problem"]
        self.require(not problem, problem)


class Arguments(Case):
    def test_help_and_version(self) -> None:
        self.assertEqual(run("--version").stdout.decode(), f"regcache-info {VERSION}\n")
        done = run("--help")
        self.assertEqual(done.returncode, 0)
        for option in (b"--check", b"--json", b"--monitor"):
            self.assertIn(option, done.stdout)

    def test_bad_ones_are_named_and_nothing_is_reported(self) -> None:
        for args in (["--jason"], ["extra"], ["--check", "-m", "ufd"], ["--monitor"]):
            done = run(*args)
            self.assertEqual((done.returncode, done.stdout), (2, b""))
            self.assertIn(args[-1].encode(), done.stderr)
        self.assertEqual(run("--monitor", "auto").returncode, 2)

    def test_a_full_disk_is_an_error(self) -> None:
        with open("/dev/full", "wb") as full:
            done = subprocess.run([INFO], stdout=full, stderr=subprocess.PIPE, check=False)
        self.assertEqual(done.returncode, 3)
        self.assertIn(b"cannot write", done.stderr)


class Description(Case):
    def test_text_and_json_tell_the_same(self) -> None:
        report, text = self.report(), run().stdout.decode()
        self.assertEqual((report["version"], report["kernel"]), (VERSION, os.uname().release))
        self.assertEqual(len(report["monitors"]), 8)
        self.assertEqual(list(by_name(report["peer_methods"])), ["xpmem", "cma", "fd"])
        for key in ("platform", "monitors", "rdma_devices", "peer_methods", "limits", "settings"):
            for item in report[key]:
                for field in ("name", "summary", "problem", "remedy"):
                    self.assertIn(item[field] or "", text)

    def test_gpu_runtimes_are_found_where_the_loader_looks(self) -> None:
        for folder, found in (("ROCM_STANDIN", ["rocm"]), ("ZE_STANDIN", ["ze"])):
            path = f"{os.environ[folder]}:{os.environ['NO_RUNTIMES']}"
            runtimes = by_name(self.report(LD_LIBRARY_PATH=path)["gpu_runtimes"])
            self.assertEqual(list(runtimes), ["cuda", "rocm", "ze"])
            self.assertEqual([name for name in runtimes if runtimes[name]["found"]], found)
            self.assertFalse([item for item in runtimes.values() if item["problem"]])

    def test_a_denied_mechanism_is_explained(self) -> None:
        self.require_auto()
        self.require(not SANITIZED, "under a sanitizer the hooks do not count alone")
        for deny, lost, left in (("uffd", "uffd", "hooks"), ("patching", "hooks", "uffd")):
            monitors = by_name(self.report(deny=deny)["monitors"])
            self.assertFalse(monitors[lost]["opens"])
            self.assertTrue(monitors[lost]["problem"])
            self.assertIn(left, monitors["auto"]["live"])
            self.assertIn(lost, monitors["auto"]["missing"])
            self.assertIsNone(monitors["strict"]["live"])

    def test_a_missing_kernel_module_has_a_remedy(self) -> None:
        if os.path.exists("/dev/kdreg2"):
            self.skipTest("the kdreg2 module is loaded")
        kdreg2 = by_name(self.report()["monitors"])["kdreg2"]
        self.assertFalse(kdreg2["opens"])
        self.assertIn("kdreg2", kdreg2["missing"])
        self.assertIn("modprobe kdreg2", kdreg2["problem"])
        report = self.report("--check", "--monitor", "kdreg2", status=3)
        self.assertEqual(report["result"], "inconclusive")

    def test_a_denied_peer_method_has_a_remedy(self) -> None:
        cma = by_name(self.report(deny="cma")["peer_methods"])["cma"]
        self.assertFalse(cma["works"])
        self.assertTrue(cma["problem"] and cma["remedy"])

    def test_a_memlock_limit_has_a_remedy(self) -> None:
        before = resource.getrlimit(resource.RLIMIT_MEMLOCK)
        self.addCleanup(resource.setrlimit, resource.RLIMIT_MEMLOCK, before)
        resource.setrlimit(resource.RLIMIT_MEMLOCK, (32768, before[1]))
        memlock = by_name(self.report(deny="capabilities")["limits"])["memlock"]
        self.assertEqual((memlock["soft"], memlock["exempt"]), (32768, False))
        self.assertEqual(memlock["summary"], "32 KiB")
        self.assertIn("ulimit", memlock["remedy"])

    def test_settings_have_values_and_origins(self) -> None:
        settings = by_name(self.report(REGCACHE_MAX_REGIONS="2k")["settings"])
        self.assertEqual(settings["REGCACHE_MAX_REGIONS"]["value"], "2048")
        self.assertEqual(settings["REGCACHE_MAX_REGIONS"]["origin"], "REGCACHE_MAX_REGIONS")
        self.assertEqual(settings["REGCACHE_MONITOR"]["value"], "auto")
        self.assertEqual(settings["REGCACHE_MONITOR"]["origin"], "default")

    def test_a_misspelt_name_is_a_problem_and_a_bad_value_an_error(self) -> None:
        settings = by_name(self.report(REGCACHE_MONITR="uffd")["settings"])
        self.assertTrue(settings["REGCACHE_MONITR"]["problem"])
        for option in ("--json", "--check"):
            report = self.report(option, status=2, REGCACHE_MAX_BYTES="4Q")
            setting = by_name(report["settings"])["REGCACHE_MAX_BYTES"]
            self.assertEqual(setting["value"], "4Q")
            self.assertTrue(setting["problem"])

    def test_any_bytes_in_a_value_stay_text(self) -> None:
        raw = b'"}\\ %n\n\x1b[2J\xc2\x9b \xc3\xa9\xf0\x9f\x99\x82 \xff\xc0\xaf\xed\xa0\x80\xe2'
        value = os.fsdecode(raw)
        settings = by_name(self.report(status=2, REGCACHE_LOG=value)["settings"])
        self.assertEqual(settings["REGCACHE_LOG"]["value"], raw.decode(errors="replace"))
        text = run(REGCACHE_LOG=value).stdout.decode("utf-8")
        self.assertIn("%n\\x0a\\x1b[2J\\x9b \u00e9", text)


class Platform(Case):
    def lacking(self, deny: str = "", **env: str) -> set[str]:
        items = self.report(status=0, deny=deny, **env)["platform"]
        for item in items:
            self.assertEqual(bool(item["problem"] and item["remedy"]), not item["fine"], item)
        return {item["name"] for item in items if not item["fine"]}

    def test_an_older_kernel_lacks_what_came_later(self) -> None:
        linux = tuple(int(part) for part in re.findall(r"\d+", os.uname().release)[:2])
        if linux < (6, 17) and not IN_GUEST:
            self.skipTest("a vendor's older kernel may have anything")
        if not IN_GUEST:
            self.require_auto()
        since = {
            "fork": (5, 12),
            "userfaultfd": (5, 15),
            "mprotect": (5, 19),
            "read-only pins": (6, 2),
            "library data": (6, 17),
            "VMA queries": (6, 11),
        }
        expected = {name for name, release in since.items() if linux < release}
        self.assertEqual(self.lacking() - {"membarrier", "rseq"}, expected)

    def test_what_is_denied_has_a_cost_and_a_remedy(self) -> None:
        before = self.lacking()
        self.assertEqual(self.lacking("uffd"), before | {"userfaultfd", "library data"})
        self.assertIn("hooks", self.lacking("patching") - before)
        self.assertEqual(self.lacking("membarrier"), before | {"membarrier", "rseq"})
        tuned = self.lacking(GLIBC_TUNABLES="glibc.pthread.rseq=0")
        self.assertEqual(tuned, before | {"membarrier", "rseq"})


class Check(Case):
    def verdicts(self, report: Report) -> dict[str, str]:
        cases = report["cases"]
        return {case["name"]: case["verdict"] for case in cases if not case["documented_limit"]}

    def assert_safe(self, report: Report) -> None:
        verdicts = self.verdicts(report)
        self.assertEqual(report["result"], "safe")
        self.assertEqual(verdicts["munmap by inline assembly"], "seen")
        self.assertFalse({"stale", "failed"} & set(verdicts.values()))

    def test_auto_is_safe(self) -> None:
        self.require_auto()
        self.assert_safe(self.report("--check"))

    def test_a_stale_monitor_fails_it(self) -> None:
        done = run("--check", REGCACHE_MONITOR="manual")
        self.assertEqual(done.returncode, 1)
        self.assertRegex(done.stdout.decode(), r"\n  munmap +STALE\n")
        self.assertRegex(done.stdout.decode(), r"\nresult +stale\nremedy +use the auto monitor")

    def test_without_userfaultfd_what_bypasses_libc_fails_it(self) -> None:
        report = self.report("--check", status=1, deny="uffd")
        self.assertEqual(self.verdicts(report)["munmap"], "seen")
        self.assertEqual(self.verdicts(report)["munmap by inline assembly"], "stale")
        self.assertIn("problem above", report["remedy"])

    def test_a_disabled_cache_is_safe_and_says_why(self) -> None:
        report = self.report("--check", "--monitor", "manual", REGCACHE_DISABLE="1")
        self.assertEqual(report["result"], "safe, because nothing is kept")

    def test_a_monitor_that_cannot_open_is_no_pass(self) -> None:
        report = self.report("--check", "--monitor", "uffd", status=3, deny="uffd")
        self.assertEqual(report["result"], "inconclusive")

    def test_without_io_uring_a_pipe_gives_the_same_verdicts(self) -> None:
        self.require_auto()
        for monitor, status in (("auto", 0), ("manual", 1)):
            args = ("--check", "--monitor", monitor)
            pinned = by_name(self.report(*args, status=status)["cases"])
            piped = self.report(*args, status=status, deny="io_uring")["cases"]
            ran = [case for case in piped if case["verdict"] != "skipped"]
            self.assertGreater(len(ran), len(piped) // 2)
            for case in ran:
                self.assertEqual(case["oracle"], "pipe")
                self.assertEqual(case["verdict"], pinned[case["name"]]["verdict"], case)

    def test_it_uses_the_loaded_allocator(self) -> None:
        self.require_auto()
        for name, library in (
            ("jemalloc", "libjemalloc.so.2"),
            ("tcmalloc", "libtcmalloc_minimal.so.4"),
            ("mimalloc", "libmimalloc.so.2"),
        ):
            report = self.report("--check", LD_PRELOAD=library)
            self.require(report["allocator"] == library, f"{library} is not installed")
            self.assert_safe(report)
            self.assertEqual(self.verdicts(report)[f"free, then a purge by {name}"], "seen")


@unittest.skipUnless(IN_GUEST, "these change the RDMA device, so only the guest runs them")
class Devices(Case):
    def port(self, deny: str = "") -> Report:
        return by_name(self.report(deny=deny)["rdma_devices"])["rxe0:1"]

    def test_a_working_port_has_no_problem(self) -> None:
        port = self.port()
        self.assertEqual((port["state"], port["link_layer"]), ("ACTIVE", "Ethernet"))
        self.assertEqual((port["device"], port["port"], port["problem"]), ("rxe0", 1, None))

    def test_a_forbidden_or_absent_device_file_has_a_remedy(self) -> None:
        file = "/dev/infiniband/uverbs0"
        self.addCleanup(os.chmod, file, 0o666)
        os.chmod(file, 0)
        self.assertIn("udev", self.port(deny="capabilities")["remedy"])
        self.addCleanup(os.rename, file + ".away", file)
        os.rename(file, file + ".away")
        self.assertIn("container", self.port()["remedy"])


if __name__ == "__main__":
    unittest.main(argv=[sys.argv[0], "-v", *sys.argv[4:]])
