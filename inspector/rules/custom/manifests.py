"""The manifest in which a shared library lists its ops. `docs/ops.md` describes it."""

from __future__ import annotations

import json
from typing import Any, NamedTuple

from inspector.errors import OpError
from inspector.rules.custom.namespaces import check_name
from inspector.rules.custom.signatures import parse_dtype

VERSION = 1
SYMBOL = "inspector_ops_manifest"

_FIELDS = {
    "name": str,
    "handlers": dict,
    "signature": str,
    "dtypes": list,
    "attributes": dict,
    "defaults": dict,
    "gradient": str,
    "vectorized": bool,
    "doc": str,
}
_JSON_NAMES = {str: "a string", dict: "an object", list: "an array", bool: "true or false"}
_PLATFORMS = ("cpu", "cuda")


class Entry(NamedTuple):
    name: str
    handlers: dict[str, str]
    signature: str | None
    dtypes: tuple[Any, ...]
    attributes: dict[str, Any]
    """The dtype of each, or `str`."""
    defaults: dict[str, Any]
    gradient: str | None
    vectorized: bool
    doc: str | None


def parse(text: bytes) -> list[Entry]:
    try:
        manifest = json.loads(text)
    except ValueError as error:
        raise OpError(f"It is not JSON: {error}.") from None
    if not isinstance(manifest, dict) or "version" not in manifest:
        raise OpError('It must be an object with a "version".')
    if manifest["version"] != VERSION:
        raise OpError(f"It has version {manifest['version']!r}, and we read version {VERSION}.")
    ops = manifest.get("ops")
    if not (isinstance(ops, list) and ops and all(isinstance(op, dict) for op in ops)):
        raise OpError('Its "ops" must be an array of one or more objects.')
    entries = list(map(_entry, ops))
    names = [entry.name for entry in entries]
    for entry in entries:
        if names.count(entry.name) > 1:
            raise OpError(f"It lists {entry.name} twice.")
        if entry.gradient is not None and entry.gradient not in names:
            raise OpError(f"The gradient of {entry.name} is {entry.gradient}, which it lacks.")
    return entries


def _entry(fields: dict[str, Any]) -> Entry:
    name = fields.get("name", "")
    check_name(name)
    for key, value in fields.items():
        if key not in _FIELDS:
            raise OpError(f"{name} has the field {key!r}. The fields are {', '.join(_FIELDS)}.")
        if not isinstance(value, _FIELDS[key]):
            raise OpError(f"The {key} of {name} must be {_JSON_NAMES[_FIELDS[key]]}.")
    handlers = fields.get("handlers", {})
    if not handlers or not all(k in _PLATFORMS and isinstance(v, str) for k, v in handlers.items()):
        raise OpError(f'The handlers of {name} must map "cpu" or "cuda" to the name of a symbol.')
    declared = fields.get("attributes", {})
    if unknown := set(fields.get("defaults", ())) - set(declared):
        raise OpError(f"{name} has a default for {min(unknown)}, which is none of its attributes.")

    def dtype(text: Any) -> Any:
        if not isinstance(text, str) or parse_dtype(text) is None:
            raise OpError(f"{name} names {text!r}, which is no dtype.")
        return parse_dtype(text)

    return Entry(
        name,
        handlers,
        fields.get("signature"),
        tuple(map(dtype, fields.get("dtypes", ()))),
        {key: str if text == "string" else dtype(text) for key, text in declared.items()},
        fields.get("defaults", {}),
        fields.get("gradient"),
        fields.get("vectorized", False),
        fields.get("doc"),
    )
