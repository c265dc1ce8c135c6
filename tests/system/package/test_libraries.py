# SPDX-License-Identifier: BSD-2-Clause
"""The libraries bring into a process what the headers declare, and nothing else."""

import re
import unittest
from pathlib import Path

from project import HEADERS, LIBRARIES, VERSION, exports_of, functions_in, need, run

ARCHIVE = LIBRARIES["regcache"].with_name("libregcache.a")


def module_of(header: Path) -> str:
    own = f"regcache-{header.stem}"
    return own if own in LIBRARIES else "regcache"


def dynamic(library: Path, tag: str) -> list[str]:
    return re.findall(rf"\({tag}\).*\[(.*)\]", run("readelf", "--dynamic", library))


class Libraries(unittest.TestCase):
    def test_each_exports_exactly_what_its_headers_declare(self) -> None:
        for name, library in LIBRARIES.items():
            declared = {f for h in HEADERS if module_of(h) == name for f in functions_in(h)}
            self.assertTrue(declared, name)
            self.assertEqual(exports_of(library), declared, name)

    def test_the_core_needs_libc_alone(self) -> None:
        needed = dynamic(LIBRARIES["regcache"], "NEEDED")
        self.assertTrue(needed)
        for name in needed:  # glibc was in pieces before 2.34
            self.assertRegex(name, r"^(lib(c|dl|pthread)\.|ld-linux|ld64\.)")

    def test_the_backends_share_one_core(self) -> None:
        for name in LIBRARIES.keys() - {"regcache"}:
            self.assertNotRegex(run("nm", LIBRARIES[name]), r"(?i) t regcache_open\n")

    def test_each_soname_is_the_major_version(self) -> None:
        for name, library in LIBRARIES.items():
            self.assertEqual(dynamic(library, "SONAME"), [f"lib{name}.so.{VERSION.split('.')[0]}"])

    def test_the_core_runs_nothing_when_it_is_loaded(self) -> None:
        # The archive has the same objects, without the compiler's own start-up code.
        sections = run("readelf", "--wide", "--sections", ARCHIVE)
        self.assertIn(".text", sections)
        self.assertEqual(re.findall(r"\.(?:preinit|init|fini)_array|\.[cd]tors", sections), [])
        self.assertNotIn("IFUNC", run("readelf", "--wide", "--syms", ARCHIVE))

    def test_the_archive_takes_no_name_from_its_host(self) -> None:
        listing = run("nm", "--extern-only", "--defined-only", ARCHIVE)
        names = re.findall(r"^[0-9a-f]+ \w (\w+)$", listing, flags=re.M)
        self.assertIn("regcache_open", names)
        self.assertEqual([n for n in names if not n.startswith(("regcache_", "rgc_"))], [])


if __name__ == "__main__":
    need("nm", "readelf")
    unittest.main()
