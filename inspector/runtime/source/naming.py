"""Give placeholders the user's names, and use a name again once its value is done with."""

from __future__ import annotations

import itertools
import keyword
import re
import unicodedata
from collections.abc import Container

from inspector.runtime.source.code import Code, Function, defined, used, variables


def identifier(hint: str) -> str:
    """The words of any text, as a name."""
    text = unicodedata.normalize("NFKC", hint)
    if not text.isidentifier():
        text = "_".join(re.findall(r"[A-Za-z0-9_]+", text))
    text = re.sub(r"^__+", "_", text)
    text = text if text.isidentifier() else f"x{text}"
    return f"{text}_" if keyword.iskeyword(text) else text


def short_name(path: str) -> str:
    """The last word of a path such as `params[0]['w']`."""
    words = re.findall(r"[^\W\d]\w*", path)
    return words[-1] if words and not path.startswith("%") else path


def unused(hint: str | None, *taken: Container[str]) -> str:
    base = identifier(hint) if hint else "t"
    numbered = (f"{base}{'_' * bool(hint)}{n}" for n in itertools.count(1 + bool(hint)))
    names = itertools.chain([base] if hint else [], numbered)
    return next(name for name in names if not any(name in group for group in taken))


def local_names(
    code: Code, function: Function, outer: dict[str, str], reserved: Container[str]
) -> dict[str, str]:
    """`outer` has the names around it, and those of its parameters that are settled."""
    names = {name: outer[name] for name in used(function)}
    closed_over = set(names.values())
    last_use = dict.fromkeys(variables(function.result), len(function.body))
    for position, item in reversed(list(enumerate(function.body))):
        # A nested function reads its variables when it is called.
        until = last_use.get(item.name, position) if isinstance(item, Function) else position
        for name in used(item):
            last_use[name] = max(last_use.get(name, 0), until)
    busy: dict[str, int] = {}

    def bind(variable: str, position: int, hint: str | None = None) -> None:
        names[variable] = unused(code.hints[variable] or hint, reserved, closed_over, busy)
        busy[names[variable]] = last_use.get(variable, position)

    for parameter in function.parameters:
        if parameter in outer:
            names[parameter] = outer[parameter]
            busy[outer[parameter]] = last_use.get(parameter, 0)
        else:
            bind(parameter, 0, "x")
    for position, item in enumerate(function.body):
        busy = {name: end for name, end in busy.items() if end > position}
        for variable in defined(item):
            bind(variable, position)
    return names
