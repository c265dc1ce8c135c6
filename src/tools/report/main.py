# SPDX-License-Identifier: BSD-2-Clause
"""regcache-report's command line."""

from __future__ import annotations

import argparse
import io
import json
import signal
import sys
from pathlib import Path

from job import group_ranks, timeline
from page import render_html
from reader import read_folder
from sizing import size_cache
from summary import summarise
from text import render_text
from units import printable

DEFAULT_TRACES = 8


def parse_arguments(version: str) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="regcache-report",
        description="Says what the cache did for a job that ran under regcache-run --report DIR.",
    )
    parser.add_argument("folder", metavar="DIR", type=Path)
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print JSON")
    form.add_argument("--html", action="store_true", help="print an HTML page with plots")
    parser.add_argument(
        "--traces",
        metavar="N",
        type=int,
        default=DEFAULT_TRACES,
        help="replay at most so many traces (%(default)s)",
    )
    parser.add_argument("-V", "--version", action="version", version=f"%(prog)s {version}")
    arguments = parser.parse_args()
    if arguments.traces < 0:
        parser.error("--traces takes 0 or more")
    return arguments


def complain(message: str) -> None:
    print(f"regcache-report: {printable(message)}", file=sys.stderr)


def report(arguments: argparse.Namespace, replay: Path) -> int:
    folder = read_folder(arguments.folder)
    ranks = group_ranks(folder.processes)
    sizing = size_cache(replay, folder.traces, ranks, arguments.traces, folder.skipped)
    if not ranks:
        for name, why in folder.skipped:
            complain(f"skipped {name}: {why}")
        complain(f"'{arguments.folder}' holds no report; regcache-run --report DIR writes them")
        return 1
    job = summarise(ranks, sizing, folder.skipped)
    if arguments.json or arguments.html:
        job["timeline"] = timeline(ranks)
    if arguments.json:
        print(json.dumps(job, indent=1), flush=True)
    else:
        print(render_html(job) if arguments.html else render_text(job), flush=True)
    return 0


def main(replay: Path, version: str) -> int:
    # As other commands do: no traceback for `| head` or ^C.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return report(parse_arguments(version), replay)
    except OSError as error:
        complain(f"{error.filename or 'the output'}: {error.strerror}")
        return 1
