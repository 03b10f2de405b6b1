"""What each command does. Each returns its exit status."""

from __future__ import annotations

import argparse
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from inspector import writing
from inspector.analysis.report import Report
from inspector.cli import arguments, console, machine
from inspector.cli.running import Run
from inspector.errors import ExportError, InspectorError
from inspector.tracing import files, session
from inspector.tracing.loaded import load
from inspector.tracing.options import Options
from inspector.tracing.trace import Trace
from inspector.view import model

_NAME_WIDTH = 16


def trace(asked: argparse.Namespace) -> int:
    targets = _targets(asked.output, files.EXTENSIONS, asked.argv[:1])
    run = Run(asked.argv, _keywords(asked), asked.line)
    traced, options = run.traced()
    try:
        is_done = _deliver(traced, options, targets)
    except KeyboardInterrupt:
        return console.INTERRUPTED
    return run.status or (0 if is_done else console.TROUBLE)


def _keywords(asked: argparse.Namespace) -> dict[str, Any]:
    """Lists and specs add up when they are repeated."""
    keywords = {name: getattr(asked, name) for name in arguments.SWITCHES}
    for name in arguments.VALUED:
        if given := getattr(asked, name):
            keywords[name] = given[-1] if name in ("name", "device") else " ".join(given)
    return keywords


def _deliver(traced: Trace, options: Options, targets: Sequence[Path]) -> bool:
    """A failure of one step costs no other: the script may have run for hours."""
    is_done, reports = True, []
    try:
        traced = session.with_dims(traced, options)
    except InspectorError as misfit:
        # A program for the recorded sizes is not the one that was asked for.
        programs = [target for target in targets if target.suffix.lower() in files.PROGRAMS]
        lost = "".join(f"{target.name} was not written. " for target in programs)
        console.complain(f"--dims was not applied. {lost}{misfit}")
        is_done, targets = False, [target for target in targets if target not in programs]
    analyses = session.analyses(traced, options)
    drawn_later = [t for t in targets if analyses and t.suffix.lower() in files.DRAWINGS]
    is_done &= _write(traced, [target for target in targets if target not in drawn_later])
    if not options.quiet:
        console.remark(f"{traced.name}: {model.summary(traced.ir, traced.breaks)}")
    for flag, analysis in analyses.items():
        try:
            reports.append(analysis())
            console.remark(reports[-1])
        except Exception as refusal:
            console.complain(f"--{flag} gave no answer. {_cause(refusal)}")
            is_done = False
    return _write(reports[0] if reports else traced, drawn_later) and is_done


def export(asked: argparse.Namespace) -> int:
    targets = _targets(asked.output, files.EXTENSIONS, [])
    return 0 if _write(load(asked.trace), targets) else console.TROUBLE


def diff(asked: argparse.Namespace) -> int:
    targets = _targets(asked.output, files.DRAWINGS, [asked.old, asked.new])
    old, new = load(asked.old), load(asked.new)
    report = old.diff(new)
    console.show(report)
    if not _write(report, targets):
        return console.TROUBLE
    return 0 if report.ok and old.complete == new.complete else console.DIFFERENT


def info(asked: argparse.Namespace) -> int:
    # The versions are out before a backend can take the process down.
    for rows in (machine.software, machine.hardware):
        console.show("\n".join(f"{name:{_NAME_WIDTH}} {text}" for name, text in rows()))
    return 0


def _targets(names: Sequence[str], supported: tuple[str, ...], read: Sequence[str]) -> list[Path]:
    """Checked before any work is done, and absolute, since a script may change its directory."""
    targets = []
    for name in names:
        files.extension_of(path := writing.path_of(name), supported)
        folder = path.resolve().parent
        if not folder.is_dir():
            raise ExportError(f"Cannot write {name}: there is no folder {path.parent}.")
        if path.is_dir() or not os.access(folder, os.W_OK):
            problem = "it is a folder" if path.is_dir() else "its folder is read-only"
            raise ExportError(f"Cannot write {name}: {problem}.")
        if path.exists() and any(Path(own).exists() and path.samefile(own) for own in read):
            raise ExportError(f"Cannot write {name}: that would replace the command's own input.")
        targets.append(path.absolute())
    return targets


def _write(shown: Trace | Report, targets: Sequence[Path]) -> bool:
    """Returns whether all were written. A report is drawn on its trace."""
    is_done = True
    for target in targets:
        try:
            if isinstance(shown, Trace):
                files.export(shown, target)
            else:
                presentation = shown._presentation
                files.export(presentation.trace, target, presentation.answer(shown))
        except Exception as error:
            console.complain(f"{target.name} was not written. {_cause(error)}")
            is_done = False
    return is_done


def _cause(error: Exception) -> str:
    return str(error) if isinstance(error, InspectorError) else repr(error)


BY_NAME: dict[str, Callable[[argparse.Namespace], int]] = {
    command.__name__: command for command in (trace, export, diff, info)
}
