"""One adapter for each library of layers. To add one, write its file and list it here."""

from inspector.frameworks import equinox, haiku, linen, nnx
from inspector.ir.tree import CONTAINERS

FRAMEWORKS = (nnx.FRAMEWORK, linen.FRAMEWORK, equinox.FRAMEWORK, haiku.FRAMEWORK)

CONTAINERS.update(name for framework in FRAMEWORKS for name in framework.containers)
