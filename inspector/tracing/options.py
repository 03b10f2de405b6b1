"""The options of `%%trace`, `%trace` and `inspector.trace`."""

from __future__ import annotations

import dataclasses
import difflib
import functools
import importlib.util
import keyword
import re
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from inspector.capture.deferred.launcher import Target
from inspector.errors import InputError, OptionError, quoted
from inspector.meta.inference import specs
from inspector.runtime.hardware import devices
from inspector.runtime.hardware.speed import Speed
from inspector.runtime.sharding import Layout

USAGE = """\
%%trace [NAME] [--device D] [--shard SPEC] [--narrow] [--fast] [--dims SPEC]
        [--abstract] [--nans] [--profile] [--params NAMES] [--follow MODULES]
        [--strict] [--quiet]
%trace [options] STATEMENT

  NAME              name the trace, and bind it to this variable
  --device D        run the array work on cpu, gpu, tpu, gpu:1 or auto
  --shard SPEC      split inputs over all devices along an axis, as in "x=0 y=0"
  --narrow          on the device, compute NumPy's 64-bit statements in 32 bits
  --fast            on the device, multiply float32 matrices at its quickest precision
  --dims SPEC       name the inputs' axes, as in "tokens=B,T mask=T,T"
  --abstract        find the shapes without computing, and bind no variable
  --nans            then find where a NaN or an infinity starts
  --profile         then measure time, FLOPs and memory by statement
  --params NAMES    the variables that hold parameters, separated by commas
  --follow MODULES  installed modules to trace into, separated by commas
  --strict          raise GraphBreakError at the first graph break
  --quiet           draw nothing under the cell"""

_SWITCHES = ("abstract", "nans", "profile", "narrow", "fast", "strict", "quiet")
_LISTS = ("params", "follow")
_VALUED = ("device", "shard", "dims", *_LISTS)
_WORD = re.compile(r"""\s*((?:"[^"]*"|'[^']*'|[^\s"'])+)""")


@dataclasses.dataclass(frozen=True)
class Options:
    name: str | None = None
    device: Any = None
    shard: Any = None
    narrow: bool = False
    fast: bool = False
    dims: Mapping[str, Any] | None = None
    abstract: bool = False
    nans: bool = False
    profile: bool = False
    params: tuple[str, ...] | None = None
    follow: tuple[str, ...] = ()
    strict: bool = False
    quiet: bool = False

    @functools.cached_property
    def target(self) -> Target | None:
        """Raises `DeviceError` for a device that is not there."""
        if self.device is None and self.shard is None:
            return None
        layout = Layout.of(self.device, self.shard)
        return Target(devices.local(self.device), layout, Speed(self.narrow, self.fast))


def from_keywords(keywords: dict[str, Any]) -> Options:
    valid = [field.name for field in dataclasses.fields(Options)]
    values: dict[str, Any] = {}
    for key, value in keywords.items():
        if key not in valid:
            raise OptionError(f"{_unknown(key, valid)} The options are: {', '.join(valid)}.")
        if key in _SWITCHES and type(value) is not bool:
            raise OptionError(f"{key} must be True or False, not {quoted(value)}.")
        if value is not None:
            values[key] = _names(key, value) if key in _LISTS else value
    if isinstance(dims := values.get("dims", {}), str):
        values["dims"] = specs.parse_option(dims)
    elif not isinstance(dims, Mapping):
        raise OptionError(f'dims must be like {{"x": "B, T"}} or "x=B,T", not {quoted(dims)}.')
    name = values.get("name")
    if name is not None and (
        not isinstance(name, str) or not name.isidentifier() or keyword.iskeyword(name)
    ):
        raise OptionError(f"The trace's name must be a Python identifier, not {quoted(name)}.")
    for module in values.get("follow", ()):
        package = module.partition(".")[0]
        if package not in sys.modules and importlib.util.find_spec(package) is None:
            raise OptionError(f"Cannot follow {module}: there is no such module.")
    options = Options(**values)
    _check_device(options)
    if options.nans and options.abstract:
        raise OptionError("Finding NaNs needs values, and an abstract trace computes none.")
    return options


def _check_device(options: Options) -> None:
    if options.target is None and (options.narrow or options.fast):
        raise OptionError(f"{'narrow' if options.narrow else 'fast'} needs a device.")
    if options.target is not None and options.abstract:
        raise OptionError("An abstract trace computes nothing, so it takes no device or shard.")


def check_variables(options: Options, variables: Mapping[str, Any]) -> None:
    """Find fault with the options before the code runs."""
    try:
        specs.check(options.dims or {}, variables)
    except InputError as error:
        raise OptionError(f"--dims: {error}") from None
    if options.target is not None and options.target.layout is not None:
        options.target.layout.check(variables)
    for name in options.params or ():
        if name.partition(".")[0] not in variables and name.partition(".")[0] not in sys.modules:
            raise _usage_error(f"--params names {name}, but there is no such variable.")


def parse_cell_line(line: str) -> Options:
    values, rest = _parse_flags(line, takes_name=True)
    assert not rest
    return _with_usage(values)


def parse_statement_line(line: str) -> tuple[Options, str]:
    values, statement = _parse_flags(line, takes_name=False)
    if not statement:
        raise _usage_error("%trace needs a statement to run.")
    return _with_usage(values), statement


def _parse_flags(line: str, *, takes_name: bool) -> tuple[dict[str, Any], str]:
    values: dict[str, Any] = {}
    rest = line.strip()
    while rest and (takes_name or re.match(r"--[A-Za-z]", rest)) and not rest.startswith("#"):
        word, rest = _take_word(rest)
        key, has_value, value = word.removeprefix("--").partition("=")
        if not word.startswith("-"):
            key, value = "name", word
        elif key not in (*_SWITCHES, *_VALUED) or not word.startswith("--"):
            raise _usage_error(
                _unknown(word.partition("=")[0], [f"--{k}" for k in (*_VALUED, *_SWITCHES)])
            )
        elif key in _SWITCHES and has_value:
            raise _usage_error(f"--{key} takes no value.")
        elif key in _VALUED and not has_value:
            if not rest or rest.startswith("-"):
                raise _usage_error(f"--{key} needs a value.")
            value, rest = _take_word(rest)
            while _continues(value, rest, is_spec=key in ("dims", "shard") and takes_name):
                more, rest = _take_word(rest)
                value += f" {more}"
        if key == "name" and key in values:
            raise _usage_error(f"Unexpected {word!r}: the trace is already named {values[key]}.")
        values[key] = True if key in _SWITCHES else ",".join(filter(None, [values.get(key), value]))
    return values, "" if takes_name else rest


def _continues(value: str, rest: str, *, is_spec: bool) -> bool:
    """Whether the next word belongs to a value that has no quotation marks."""
    if not rest or rest.startswith(("-", "#")):
        return False
    is_open = value.count("(") > value.count(")") or value.count("[") > value.count("]")
    return value.endswith(",") or is_open or (is_spec and "=" in rest.split(maxsplit=1)[0])


def _take_word(text: str) -> tuple[str, str]:
    match = _WORD.match(text)
    if match is None or text[match.end() : match.end() + 1] in ("'", '"'):
        raise _usage_error("A quotation mark is not closed.")
    return re.sub("[\"']", "", match[1]), text[match.end() :].lstrip()


def _names(key: str, value: Any) -> tuple[str, ...]:
    names = value.replace(",", " ").split() if isinstance(value, str) else value
    names = tuple(names) if np.iterable(names) else (names,)
    is_name = (isinstance(n, str) and all(p.isidentifier() for p in n.split(".")) for n in names)
    if not all(is_name) or (isinstance(value, str) and not names):
        raise OptionError(f"{key} must be names separated by commas, not {quoted(value)}.")
    return names


def _unknown(word: str, valid: list[str]) -> str:
    near = difflib.get_close_matches(word, valid, n=1, cutoff=0.75)
    return f"Unknown option {word}." + (f" Did you mean {near[0]}?" if near else "")


def _with_usage(values: dict[str, Any]) -> Options:
    try:
        return from_keywords(values)
    except OptionError as error:
        raise _usage_error(str(error)) from None


def _usage_error(problem: str) -> OptionError:
    return OptionError(f"{problem} Usage:\n\n{USAGE}")
