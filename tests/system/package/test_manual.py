# SPDX-License-Identifier: BSD-2-Clause
"""Every call and tool has an installed page that renders cleanly and agrees with the headers."""

import re
import unittest

from project import CC, HEADERS, INSTALLED, LIBRARIES, ROOT, WARNINGS, exports_of, need, run, skip

SOURCES = sorted((ROOT / "docs/man").glob("*.md"))
IN_MANDIR = {s: t for s, t in INSTALLED.items() if re.fullmatch(r"man\d", t.parent.name)}
NAMES = {target.name for target in IN_MANDIR.values()}
# The rest are links to these.
PAGES = [source for source in IN_MANDIR if source.is_absolute()]
TOOLS = {target.name for target in INSTALLED.values() if target.parent.name == "bin"}


class Manual(unittest.TestCase):
    def test_docs_meson_build_lists_every_page(self) -> None:
        self.assertEqual({page.name for page in PAGES}, {source.stem for source in SOURCES})

    def test_every_function_and_tool_has_a_page(self) -> None:
        wanted = {f"{name}.3" for library in LIBRARIES.values() for name in exports_of(library)}
        wanted |= {f"{tool}.1" for tool in TOOLS} | {"regcache.7"}
        self.assertIn("regcache_open.3", wanted)
        self.assertEqual(wanted - NAMES, set())

    def test_pages_render_without_warnings(self) -> None:
        self.assertEqual(run("mandoc", "-Tlint", "-Wwarning", *PAGES), "")
        self.assertEqual(run("groff", "-k", "-t", "-man", "-Tutf8", "-ww", "-z", *PAGES), "")

    def test_no_markdown_is_left_in_a_page(self) -> None:
        for page in PAGES:
            prose = re.sub(r"^\.EX$.*?^\.EE$", "", page.read_text(), flags=re.M | re.S)
            self.assertEqual(re.findall(r"^[:#|] .*|.*`.*|.*\*\*\w.*", prose, re.M), [], page.name)

    def test_references_lead_to_pages(self) -> None:
        for source in SOURCES:
            found = re.findall(r"\*\*(regcache[\w-]*)\*\*\((\d)\)", source.read_text())
            self.assertEqual({".".join(parts) for parts in found} - NAMES, set(), source.name)

    def test_each_synopsis_declares_its_calls_as_the_headers_do(self) -> None:
        code = ""
        for source in (source for source in SOURCES if source.stem.endswith(".3")):
            text = source.read_text()
            synopsis = text.partition("# SYNOPSIS\n")[2].partition("\n# ")[0]
            fenced = re.findall(r"^```c?\n(.*?)^```", synopsis, re.M | re.S)
            synopsis = "\n".join(fenced or re.findall(r"^    (.*)", synopsis, re.M))
            names = re.findall(r"\w+", text.split("\n\n")[1].partition(" - ")[0])
            self.assertCountEqual(re.findall(r"\b(regcache_\w+)\(", synopsis), names, source.name)
            # Using each name first shows that a header declares it.
            includes = "".join(re.findall(r"^#include.*\n", synopsis, re.M))
            uses = "".join(f"extern __typeof__({name}) {name};\n" for name in names)
            code += f'#line 1 "{source.name}"\n{includes}{uses}{synopsis}\n'
        run(*CC, *WARNINGS, "-fsyntax-only", "-xc", "-", stdin=code)

    def test_every_constant_is_described(self) -> None:
        manual = "".join(source.read_text() for source in SOURCES)
        names = set(re.findall(r"\bREGCACHE_\w+", "".join(h.read_text() for h in HEADERS)))
        names = {name for name in names if not name.endswith(("_H", "_API"))}
        self.assertEqual(names - set(re.findall(r"\bREGCACHE_\w+", manual)), set())


if __name__ == "__main__":
    if not PAGES:
        skip("the pages are not built: lowdown is missing, or the option `man` is disabled")
    need("groff", "mandoc", "nm")
    unittest.main()
