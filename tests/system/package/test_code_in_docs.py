# SPDX-License-Identifier: BSD-2-Clause
"""Each block of C in the docs is a whole translation unit, and the README's programs run."""

import re
import tempfile
import unittest
from pathlib import Path

from project import CC, LIBRARIES, ROOT, WARNINGS, run

README = ROOT / "README.md"
# What a user of each backend calls to make its device.
DEVICE_MODULES = {"uring": "liburing", "verbs": "libibverbs", "fabric": "libfabric"}


def blocks_in(page: Path) -> list[str]:
    """With a #line, so that a compiler's message points into the page."""
    text = page.read_text()
    blocks = []
    for block in re.finditer(r"^( *)```c\n(.*?)^\1```", text, flags=re.M | re.S):
        line = text.count("\n", 0, block.start(2)) + 1
        blocks.append(f'#line {line} "{page.relative_to(ROOT)}"\n{block[2]}')
    return blocks


class CodeInDocs(unittest.TestCase):
    def flags_for(self, code: str, kind: str) -> list[str]:
        flags = []
        for backend, module in DEVICE_MODULES.items():
            if f"<regcache/{backend}.h>" in code:
                if f"regcache-{backend}" not in LIBRARIES:
                    self.skipTest(f"the {backend} backend is not built")
                flags += run("pkg-config", kind, module).split()
        return flags

    def test_every_block_compiles(self) -> None:
        pages = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]
        blocks = [block for page in sorted(pages) for block in blocks_in(page)]
        self.assertTrue(blocks)
        for code in blocks:
            with self.subTest(code.partition("\n")[0]):
                flags = [*WARNINGS, *self.flags_for(code, "--cflags")]
                run(*CC, *flags, "-c", "-o", "/dev/null", "-xc", "-", stdin=code)

    @unittest.skipUnless(README.exists(), "there is no README.md")
    def test_the_readmes_programs_run(self) -> None:
        programs = [code for code in blocks_in(README) if re.search(r"\bint main\(", code)]
        self.assertTrue(programs)
        ours = [f"-Wl,-rpath,{library.parent}" for library in LIBRARIES.values()]
        ours += ["-Wl,--as-needed", *(str(library) for library in LIBRARIES.values())]
        for code in programs:
            with self.subTest(code.partition("\n")[0]), tempfile.TemporaryDirectory() as folder:
                flags = [*self.flags_for(code, "--cflags"), *ours, *self.flags_for(code, "--libs")]
                run(*CC, "-o", f"{folder}/example", "-xc", "-", "-xnone", *flags, stdin=code)
                run("timeout", "60", f"{folder}/example")


if __name__ == "__main__":
    unittest.main()
