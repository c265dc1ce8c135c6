# SPDX-License-Identifier: BSD-2-Clause
"""What the build in $BUILD_DIR installs, and what its headers declare."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
BUILD = Path(os.environ["BUILD_DIR"])
INFO = BUILD / "meson-info"
WARNINGS = ["-Wall", "-Wextra", "-Werror"]

VERSION: str = json.loads((INFO / "intro-projectinfo.json").read_text())["version"]
CC = [*os.environ["COMPILER"].split(), f"-I{ROOT}/include"]

# Each file in the source or build tree, and where it goes.
INSTALLED = {
    Path(source): Path(target)
    for source, target in json.loads((INFO / "intro-installed.json").read_text()).items()
}
HEADERS = [source.resolve() for source in INSTALLED if source.suffix == ".h"]
# By pkg-config name.
LIBRARIES = {
    source.name[3:].partition(".so")[0]: source
    for source in INSTALLED
    if source.name.endswith(f".so.{VERSION}")
}


def run(*command: str | Path, stdin: str = "") -> str:
    """Returns what the command printed on either stream. It must succeed."""
    done = subprocess.run(
        command, input=stdin, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    if done.returncode:
        raise AssertionError(f"{command} gave {done.returncode}:\n{done.stdout}")
    return done.stdout


def skip(reason: str) -> None:
    print(reason)
    sys.exit(77)


def need(*programs: str) -> None:
    for program in programs:
        if not shutil.which(program):
            skip(f"{program} is not installed")


def functions_in(header: Path) -> set[str]:
    """Goes by the name alone, so that a forgotten REGCACHE_API shows."""
    code = re.sub(r"/\*.*?\*/", "", header.read_text(), flags=re.S)
    return set(re.findall(r"\b(regcache_\w+)\(", code))


def exports_of(library: Path) -> set[str]:
    lines = run("nm", "--dynamic", "--defined-only", "--format=posix", library).splitlines()
    # Type A is a version's own name.
    return {line.split()[0].partition("@")[0] for line in lines if line.split()[1] != "A"}
