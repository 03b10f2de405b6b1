"""One adapter for each library of layers. To add one, write its file and list it here."""

from inspector.frameworks import equinox, haiku, linen, nnx

FRAMEWORKS = (nnx.FRAMEWORK, linen.FRAMEWORK, equinox.FRAMEWORK, haiku.FRAMEWORK)
