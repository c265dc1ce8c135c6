# SPDX-License-Identifier: BSD-2-Clause
"""The public headers suit a strict host, in either language."""

import re
import unittest

from project import CC, HEADERS, ROOT, VERSION, WARNINGS, need, run

STRICT = [*WARNINGS, "-pedantic", "-Wshadow", "-Wconversion", "-Wundef", "-fsyntax-only"]
ALL = "".join(f'#include "{header}"\n' for header in HEADERS)


class Headers(unittest.TestCase):
    def test_each_stands_alone_in_c99(self) -> None:
        self.assertIn(ROOT / "include/regcache.h", HEADERS)
        run(*CC, *STRICT, "-std=c99", "-Wstrict-prototypes", "-xc", *HEADERS)

    def test_all_compile_as_cxx(self) -> None:
        for standard in "c++11", "c++20":
            run("c++", f"-I{ROOT}/include", *STRICT, f"-std={standard}", "-xc++", "-", stdin=ALL)

    def test_each_gives_its_functions_c_linkage(self) -> None:
        for header in HEADERS:
            before = header.read_text().partition('extern "C" {')[0]
            self.assertNotRegex(before, r"(?m)^REGCACHE_API", header.name)

    def test_the_version_macros_agree_with_the_build(self) -> None:
        major, minor, _ = VERSION.split(".")
        claims = [
            f"REGCACHE_VERSION_MAJOR == {major} && REGCACHE_VERSION_MINOR == {minor}",
            f"REGCACHE_VERSION_AT_LEAST({major}, {minor})",
            f"REGCACHE_VERSION_AT_LEAST({major} - 1, {minor} + 1)",
            f"!REGCACHE_VERSION_AT_LEAST({major}, {minor} + 1)",
            f"!REGCACHE_VERSION_AT_LEAST({major} + 1, 0)",
        ]
        checks = "".join(f"#if !({claim})\n#error {claim}\n#endif\n" for claim in claims)
        run(*CC, *STRICT, "-xc", "-", stdin=ALL + checks)

    def test_no_sized_struct_ends_in_padding(self) -> None:
        """A field that was appended there would not change `size`."""
        code = re.sub(r"/\*.*?\*/", "", "".join(h.read_text() for h in HEADERS), flags=re.S)
        structs = re.findall(r"^(struct \w+) \{\s*size_t size;(.*?);\s*^\};", code, re.M | re.S)
        self.assertGreater(len(structs), 8)
        source = ALL
        for struct, body in structs:
            field = body.rpartition(";")[2]
            last = re.findall(r"\(\*(\w+)\)|(\w+)(?:\[\w+\])?$", field)[0]
            name = "".join(last)
            source += (
                f"_Static_assert(offsetof({struct}, {name}) + sizeof((({struct} *)0)->{name}) =="
                f' sizeof({struct}) || sizeof(void *) < 8, "{struct} ends in padding");\n'
            )
        run(*CC, "-fsyntax-only", "-xc", "-", stdin=source)


if __name__ == "__main__":
    need("c++")
    unittest.main()
