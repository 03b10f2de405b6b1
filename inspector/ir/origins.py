"""Tell the user's code from installed libraries."""

from __future__ import annotations

import functools
import os
import sys
import sysconfig

_LIBRARY_ROOTS = (
    os.path.join(os.path.realpath(sysconfig.get_path("stdlib")), ""),
    os.path.join(os.path.dirname(os.path.dirname(os.path.realpath(__file__))), ""),
)


@functools.lru_cache(maxsize=4096)
def is_user_file(filename: str) -> bool:
    if filename.startswith("<frozen "):
        return False
    path = os.path.realpath(filename)
    installed = not {"site-packages", "dist-packages"}.isdisjoint(path.split(os.sep))
    return not installed and not path.startswith(_LIBRARY_ROOTS)


def is_user_class(kind: type) -> bool:
    name = str(type.__getattribute__(kind, "__module__"))
    if name == "__main__":
        return True
    module = sys.modules.get(name)
    if module is None:
        # Compiled libraries name modules that do not exist, under packages that do.
        module = sys.modules.get(name.partition(".")[0])
    filename = getattr(module, "__file__", None)
    if module is None:
        return bool(kind.__flags__ & _HEAP_TYPE) and "__dict__" in dir(kind)
    return isinstance(filename, str) and filename.endswith(".py") and is_user_file(filename)


_HEAP_TYPE = 1 << 9
