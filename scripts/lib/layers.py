# SPDX-License-Identifier: BSD-2-Clause
"""Usage: layers.py ROOT COMPILE_COMMANDS

Checks the structure of ROOT/src that docs/architecture.md describes. Each source file is compiled
alone, so that its undefined symbols show which files it calls.
"""

import graphlib
import json
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

# Lowest first. The folders of one layer do not use each other.
LIBRARY = [
    ["base"],
    ["os"],
    ["sync"],
    ["runtime"],
    ["monitor/track"],
    ["monitor/uffd"],
    ["monitor/watch"],
    ["monitor/patch"],
    ["monitor/hooks", "monitor/reloc", "monitor/kdreg2"],
    ["monitor/system"],
    ["monitor"],
    ["core/store"],
    ["core"],
]
VENDORS = ["monitor/cuda", "monitor/rocm", "monitor/ze"]
LAYERS = [*LIBRARY, VENDORS, ["device"], ["peer", "backend"], ["host"], ["tools"]]
# Their subfolders belong to them, and their files follow the habits of what they plug into.
OUTSIDE = {"backend", "host", "tools"}
# The files of src/core, lowest first.
CORE = """config cache stage evict invalidate exclusive misuse dereg age poll reap put inspect
    process open suspend lookup widen extent give_way room register splits limits miss find_any get
    get_key pieces unity""".split()
UNITY = "core/unity.c"
# Variables that a get, a hook or another copy of the library reaches by name.
KEPT_APART = {"rgc_gate", "rgc_suspended", "rgc_thread", "rgc_rseq_offset", "rgc_detours"}
CROSS_COMPILER = "aarch64-linux-gnu-gcc"

RANKS = {folder: rank for rank, layer in enumerate(LAYERS) for folder in layer}
COMMENT = re.compile(r"/\*.*?\*/", re.DOTALL)
INCLUDE = re.compile(r'^\s*#\s*include "(.+)"', re.MULTILINE)
TAG = re.compile(r"\b(?:struct|union|enum)\s+(\w+)\s*\{")
WRITABLE = re.compile(r"\.t?(bss|data)(?!\.rel\.ro)")


@dataclass
class Source:
    path: Path  # under src
    includes: list[Path]
    tags: list[str]
    defines: set[str] = field(default_factory=set)
    needs: set[str] = field(default_factory=set)
    variables: set[str] = field(default_factory=set)


def folder_of(path: Path) -> str:
    return path.parts[0] if path.parts[0] in OUTSIDE else str(path.parent)


def may_use(user: Path, used: Path) -> bool:
    ours, theirs = folder_of(user), folder_of(used)
    if ours == theirs == "core":
        return CORE.index(used.stem) <= CORE.index(user.stem)
    return ours == theirs or RANKS[theirs] < RANKS[ours]


def read_source(src: Path, file: Path) -> Source:
    code = COMMENT.sub("", file.read_text(encoding="utf-8"))
    includes = []
    for name in INCLUDE.findall(code):
        places = [(base / name).resolve() for base in (file.parent, src, file.parent.parent)]
        includes += [p.relative_to(src) for p in places if p.exists() and src in p.parents][:1]
    return Source(file.relative_to(src), includes, TAG.findall(code))


class Compiler:
    """Compiles a file as the build does. One that has no command there borrows the library's."""

    def __init__(self, src: Path, commands: Path) -> None:
        self.src, self.directory = src, commands.parent
        self.commands = {
            (self.directory / entry["file"]).resolve(): shlex.split(entry["command"])
            for entry in json.loads(commands.read_text(encoding="utf-8"))
        }

    def command_for(self, path: Path) -> list[str] | None:
        own = self.commands.get(self.src / path)
        if not own and folder_of(path) in OUTSIDE:
            return None
        command = own or self.commands[self.src / UNITY]
        flags = [word for word in command if word.startswith(("-I", "-D", "-std", "-isystem"))]
        if own or not path.stem.endswith("_aarch64"):
            return ["cc", *flags]
        return [CROSS_COMPILER, *flags] if shutil.which(CROSS_COMPILER) else None

    def read_symbols(self, source: Source) -> None:
        command = self.command_for(source.path)
        if not command:
            print(f"src/{source.path} cannot be built here, so only its includes are checked")
            return
        with tempfile.NamedTemporaryFile(suffix=".o") as built:
            command += ["-fPIC", "-c", str(self.src / source.path), "-o", built.name]
            subprocess.run(command, cwd=self.directory, check=True)
            table = subprocess.check_output(["nm", "--format=sysv", built.name], text=True)
        for row in (line.split("|") for line in table.splitlines() if "|" in line):
            name, kind, section = row[0].strip(), row[2].strip(), row[6]
            if kind == "U":  # a weak reference is a callback, which may lead up
                source.needs.add(name)
            elif kind.isupper():
                source.defines.add(name)
            if WRITABLE.match(section) and name not in KEPT_APART:
                source.variables.add(name)


def calls(sources: list[Source]) -> Iterator[tuple[Path, Path, str]]:
    """Yields user, definer and symbol. Programs and processors may each define one name."""
    definers = defaultdict(list)
    for source in sources:
        # The verbs adapter stands in for libibverbs, which is what the callers of these link.
        for symbol in (name for name in source.defines if not name.startswith("ibv_")):
            definers[symbol].append(source.path)
    for source in sources:
        for symbol in sorted(source.needs):
            allowed = [path for path in definers[symbol] if may_use(source.path, path)]
            for path in allowed or definers[symbol]:
                yield source.path, path, symbol


def check_places(sources: list[Source]) -> Iterator[str]:
    for source in sources:
        if folder_of(source.path) not in RANKS:
            yield f"src/{source.path} is in a folder that has no layer"
        elif folder_of(source.path) == "core" and source.path.stem not in CORE:
            yield f"src/{source.path} has no place in the order of src/core"


def check_uses(sources: list[Source]) -> Iterator[str]:
    uses = [(s.path, header, "an #include") for s in sources for header in s.includes]
    graph = defaultdict(set)
    for user, used, how in [*uses, *calls(sources)]:
        if not may_use(user, used):
            yield f"src/{user} may not use src/{used}, as it does by {how}"
        if user.with_suffix("") != used.with_suffix(""):
            graph[used.with_suffix("")].add(user.with_suffix(""))
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        yield "a circle: " + " uses ".join(f"src/{path}" for path in error.args[1])


def check_headers(sources: list[Source]) -> Iterator[str]:
    paths = {source.path for source in sources}
    called = {path for _, path, symbol in calls(sources) if symbol.startswith("rgc_")}
    for path in sorted(called):
        # The processors' files share hooks_cpu.h.
        exempt = folder_of(path) in OUTSIDE or path.match("monitor/hooks/hooks_*.c")
        if not exempt and path.with_suffix(".h") not in paths:
            yield f"src/{path} has callers, but no header of its own"


def check_tags(sources: list[Source]) -> Iterator[str]:
    first: dict[str, Path] = {}
    for source in sources:
        for tag in source.tags:
            if first.setdefault(tag, source.path) != source.path:
                yield f"src/{source.path} defines the tag {tag}, as src/{first[tag]} does"


def check_state(sources: list[Source]) -> Iterator[str]:
    for source in sources:
        if len(source.variables) > 1 and folder_of(source.path) not in OUTSIDE:
            names = ", ".join(sorted(source.variables))
            yield f"src/{source.path} needs one struct for its variables: {names}"


def main(root: str, commands: str) -> int:
    src = Path(root, "src").resolve()
    sources = [read_source(src, file) for file in sorted(src.rglob("*.[ch]"))]
    problems = list(check_places(sources))
    if not problems:
        alone = [s for s in sources if s.path.suffix == ".c" and s.path != Path(UNITY)]
        with ThreadPoolExecutor() as pool:
            list(pool.map(Compiler(src, Path(commands).resolve()).read_symbols, alone))
        for check in (check_uses, check_headers, check_tags, check_state):
            problems += check(sources)
    for problem in problems:
        print(problem)
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) == 3 else __doc__)
