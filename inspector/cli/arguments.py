"""The command line, and its help."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from typing import Any, NoReturn

from inspector.cli import console, machine
from inspector.errors import OptionError

_FORMATS = """\
The extension of a FILE picks its format:
  .html               the viewer, in one page that works offline
  .svg .png .pdf .dot the first screen of the graph
  .txt                the whole IR as text
  .json               the saved trace, for `export`, `diff` and inspector.load"""
_PROGRAMS = """
  .py                 JAX source
  .mlir               StableHLO
  .jaxexport          a serialized jax.export, with its symbolic sizes"""
_EXAMPLES = f"""\
examples:
  {console.PROGRAM} trace -o train.html -o train.json train.py --epochs 1
  {console.PROGRAM} export train.json -o train.svg
  {console.PROGRAM} diff before.json train.json"""
_TRACE = """\
Run a script as `python SCRIPT ARG...` does, and write its trace, also if it fails.
Options come before the script; all that follows it is the script's.
The exit status is the script's, or 2 if that is 0 and something else failed."""
_INPUTS = """\
The inputs are the variables that exist when tracing begins. It begins at the top,
or at --from, or else once the variables of --dims, --shard and --params are defined."""

# The options of `%%trace`.
VALUED = {
    "name": ("NAME", "name the trace; by default after the script"),
    "device": ("D", "run the array work on cpu, gpu, tpu, gpu:1 or auto"),
    "shard": ("SPEC", 'split inputs over all devices along an axis, as in "x=0 y=0"'),
    "dims": ("SPEC", 'name the inputs\' axes, as in "tokens=B,T mask=T,T"'),
    "params": ("NAMES", "the variables that hold parameters, separated by commas"),
    "follow": ("MODULES", "installed modules to trace into, separated by commas"),
}
SWITCHES = {
    "narrow": "on the device, compute NumPy's 64-bit statements in 32 bits",
    "fast": "on the device, multiply float32 matrices at its quickest precision",
    "abstract": "find the shapes without computing",
    "nans": "then find where a NaN or an infinity starts",
    "profile": "then measure time, FLOPs and memory by statement",
    "strict": "raise GraphBreakError at the first graph break",
    "quiet": "print no summary",
}


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        formatter = argparse.RawDescriptionHelpFormatter
        super().__init__(formatter_class=formatter, allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        raise OptionError(f"{message}. See `{self.prog} --help`.")

    def _print_message(self, message: str, file: Any = None) -> None:
        console.show(message.rstrip("\n"))


def parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = _Parser(
        prog=console.PROGRAM,
        description="Trace NumPy and JAX scripts, and share and compare their graphs.",
        epilog=_EXAMPLES,
    )
    version = f"{console.PROGRAM} {machine.version_of('graph-inspector')}"
    parser.add_argument("--version", action="version", version=version)
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    trace = _add_trace(commands)
    _add_export(commands)
    _add_diff(commands)
    summary = "print versions and devices, for a bug report"
    commands.add_parser("info", help=summary, description=f"{summary.capitalize()}.")
    asked = parser.parse_args(argv)
    if asked.command == "trace":
        asked.argv = asked.argv[asked.argv[:1] == ["--"] :]
        if not asked.argv:
            trace.error("name a script to run")
        if not (asked.output or asked.nans or asked.profile):
            trace.error("name a file to write with -o FILE, before the script")
    return asked


def _add_output(parser: argparse.ArgumentParser, text: str, *, required: bool = False) -> None:
    parser.add_argument(
        "-o", "--output", action="append", default=[], metavar="FILE", required=required, help=text
    )


def _add_trace(commands: Any) -> argparse.ArgumentParser:
    parser: argparse.ArgumentParser = commands.add_parser(
        "trace",
        help="run a script and write its trace",
        usage="%(prog)s [options] -o FILE SCRIPT [ARG ...]",
        description=_TRACE,
        epilog=f"{_INPUTS}\n\n{_FORMATS}{_PROGRAMS}",
    )
    _add_output(parser, "write this file; may be repeated")
    parser.add_argument(
        "--from", dest="line", type=int, metavar="LINE", help="run the lines before it untraced"
    )
    for name, (value, text) in VALUED.items():
        parser.add_argument(f"--{name}", action="append", metavar=value, help=text)
    for name, text in SWITCHES.items():
        parser.add_argument(f"--{name}", action="store_true", help=text)
    parser.add_argument("argv", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    return parser


def _add_export(commands: Any) -> None:
    parser = commands.add_parser(
        "export",
        help="write a saved trace in other formats",
        description="Write a saved trace in other formats. It holds no program to export.",
        epilog=_FORMATS,
    )
    parser.add_argument("trace", metavar="TRACE", help="a saved trace")
    _add_output(parser, "write this file; may be repeated", required=True)


def _add_diff(commands: Any) -> None:
    parser = commands.add_parser(
        "diff",
        help="compare two saved traces",
        description="Print what changed between two saved traces.\n"
        "The exit status is 0 if nothing did, 1 if they differ, and 2 for trouble.",
    )
    parser.add_argument("old", metavar="OLD", help="a saved trace")
    parser.add_argument("new", metavar="NEW", help="another one")
    _add_output(parser, "also draw the changes on NEW, as .html, .svg, .png, .pdf or .dot")
