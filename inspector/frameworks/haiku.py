"""Haiku."""

from inspector.frameworks.adapter import Framework

FRAMEWORK = Framework(
    base="haiku.Module",
    containers=("haiku._src.base.PRNGSequence",),
    own_name=lambda module: module.module_name.rpartition("/")[2],
)
