# SPDX-License-Identifier: BSD-2-Clause
"""scripts/lint refuses each kind of damage to the structure of src."""

import json
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

LAYERS = Path(__file__).resolve().parents[3] / "scripts" / "lib" / "layers.py"


def unit(path: str, *callees: str) -> dict[str, str]:
    """A file and its header. It defines rgc_STEM(), and calls the others by bare prototypes."""
    name = Path(path).name
    before = "".join(f"void rgc_{callee}(void);" for callee in callees)
    body = "".join(f"rgc_{callee}();" for callee in callees)
    return {
        f"{path}.h": f"void rgc_{name}(void);\n",
        f"{path}.c": f'#include "{path}.h"\n{before} void rgc_{name}(void) {{ {body} }}\n',
    }


def check(files: dict[str, str]) -> tuple[int, str]:
    with tempfile.TemporaryDirectory() as root:
        for name, text in files.items():
            Path(root, "src", name).parent.mkdir(parents=True, exist_ok=True)
            Path(root, "src", name).write_text(text, encoding="utf-8")
        commands = Path(root, "compile_commands.json")
        entry = {"file": "src/core/unity.c", "command": "cc -Isrc -c src/core/unity.c"}
        commands.write_text(json.dumps([entry]), encoding="utf-8")
        run = [sys.executable, str(LAYERS), root, str(commands)]
        done = subprocess.run(run, stdout=subprocess.PIPE, text=True)
    return done.returncode, done.stdout


class Layers(unittest.TestCase):
    def assert_refused(self, files: dict[str, str], reason: str) -> None:
        status, said = check(files)
        self.assertIn(reason, said)
        self.assertEqual(status, 1)

    def test_calls_down_and_within_a_folder_pass(self) -> None:
        files = unit("os/a") | unit("os/b", "a") | unit("core/put", "b") | unit("core/get", "put")
        self.assertEqual(check(files), (0, ""))

    def test_a_circle_within_a_folder(self) -> None:
        files = unit("os/a", "b") | unit("os/b", "c") | unit("os/c", "a")
        self.assert_refused(files, "src/os/a uses src/os/b")

    def test_a_call_up(self) -> None:
        files = unit("os/a", "b") | unit("sync/b")
        self.assert_refused(files, "src/os/a.c may not use src/sync/b.c, as it does by rgc_b")

    def test_an_include_up(self) -> None:
        files = {"os/a.h": '#include "sync/b.h"\n'} | unit("sync/b")
        self.assert_refused(files, "src/os/a.h may not use src/sync/b.h")

    def test_an_include_up_by_a_relative_path(self) -> None:
        files = {"os/a.h": '#include "../sync/b.h"\n'} | unit("sync/b")
        self.assert_refused(files, "src/os/a.h may not use src/sync/b.h")

    def test_a_call_within_a_layer(self) -> None:
        files = unit("monitor/reloc/a", "b") | unit("monitor/hooks/b")
        self.assert_refused(files, "may not use src/monitor/hooks/b.c")

    def test_a_call_into_cuda(self) -> None:
        files = unit("core/get", "a") | unit("monitor/cuda/a")
        self.assert_refused(files, "may not use src/monitor/cuda/a.c")

    def test_a_call_up_the_order_of_core(self) -> None:
        files = unit("core/put", "get") | unit("core/get")
        self.assert_refused(files, "src/core/put.c may not use src/core/get.c")

    def test_a_file_with_no_place(self) -> None:
        self.assert_refused(unit("elsewhere/a"), "has no layer")
        self.assert_refused(unit("core/new"), "has no place in the order")

    def test_a_tag_in_two_files(self) -> None:
        files = {"os/a.h": "struct same { int a; };", "sync/b.h": "enum same { B };"}
        self.assert_refused(files, "defines the tag same")

    def test_a_called_file_with_no_header(self) -> None:
        files = {"os/a.c": "void rgc_a(void) {}"} | unit("os/b", "a")
        self.assert_refused(files, "src/os/a.c has callers, but no header")

    def test_two_variables_in_a_file(self) -> None:
        self.assert_refused({"os/a.c": "int a; static int b = 1;"}, "its variables: a, b")

    def test_constants_are_not_state(self) -> None:
        self.assertEqual(check({"os/a.c": 'int a; const char *const b[] = { "" };'}), (0, ""))


if __name__ == "__main__":
    unittest.main()
