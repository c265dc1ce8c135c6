# SPDX-License-Identifier: BSD-2-Clause
"""Finds or builds the libregcache that --against names.

This build's worker loads it, so an old library meets today's workloads.
"""

import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

from results import OTHER
from worker import Plan, Stopped, Worker

ROOT = Path(__file__).resolve().parents[3]
SONAME = "libregcache.so.1"


def call(*command: str | Path) -> str:
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode:
        raise ValueError(f"{' '.join(map(str, command))} failed:\n{done.stdout[-2000:].strip()}")
    return done.stdout.strip()


def folder_for(plan: Plan, name: str) -> Path:
    folder = plan.folder.absolute() / "other" / hashlib.sha256(name.encode()).hexdigest()[:12]
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def build(source: Path, folder: Path) -> Path:
    print(f"building the other library in {folder}", file=sys.stderr, flush=True)
    if not (folder / "build.ninja").exists():
        shutil.rmtree(folder, ignore_errors=True)
        call("meson", "setup", "-Dauto_features=disabled", folder, source)
    call("meson", "compile", "-C", folder, "regcache:shared_library")
    return folder / "src" / SONAME


def build_revision(plan: Plan, revision: str) -> Path:
    git: list[str | Path] = ["git", "-C", ROOT]
    try:
        commit = call(*git, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")
    except ValueError:
        raise ValueError(f"'{revision}' is neither a path nor a revision of {ROOT}") from None
    folder = folder_for(plan, commit)
    source = folder / "source"
    if not source.exists():
        # Under another name at first, so that an interrupted run leaves no half of a tree.
        partial, archive = folder / "partial", folder / "source.tar"
        partial.mkdir(exist_ok=True)
        call(*git, "archive", "-o", archive, commit)
        call("tar", "-xf", archive, "-C", partial)
        archive.unlink()
        partial.rename(source)
    return build(source, folder / "build")


def find_library(plan: Plan, name: str) -> Path:
    if not name or not Path(name).exists():
        return build_revision(plan, name)
    path = Path(name).resolve()
    if not path.is_dir():
        return path
    for library in (path / SONAME, path / "src" / SONAME):
        if library.exists():
            return library
    if (path / "meson.build").exists() and (path / "include" / "regcache.h").exists():
        return build(path, folder_for(plan, str(path)) / "build")
    raise ValueError(f"'{name}' is not a checkout of regcache, and holds no {SONAME}")


def check_loaded(plan: Plan, name: str, library: Path) -> None:
    """An RPATH or LD_PRELOAD would win over the search path, and compare a build with itself."""
    worker = Worker(plan, OTHER, "hit-one")
    try:
        worker.expect("ready")
        maps = Path(f"/proc/{worker.process.pid}/maps").read_text().splitlines()
    except Stopped as stopped:
        raise ValueError(f"the worker cannot run on '{name}': {stopped}") from None
    finally:
        worker.stop()
    files = {Path(line.split(maxsplit=5)[-1]) for line in maps}
    loaded = {file for file in files if file == library or file.name.startswith("libregcache.so")}
    if loaded != {library}:
        raise ValueError(f"the worker loaded {', '.join(map(str, loaded))} in place of '{name}'")


def prepare(plan: Plan, name: str) -> None:
    """Makes the subject OTHER available in the plan."""
    library = find_library(plan, name).resolve()
    # In a folder of its own, so that the worker takes no other library from beside it.
    link = folder_for(plan, str(library)) / SONAME
    link.unlink(missing_ok=True)
    link.symlink_to(library)
    folders = filter(None, [str(link.parent), os.environ.get("LD_LIBRARY_PATH")])
    plan.other_path = ":".join(folders)
    check_loaded(plan, name, library)
