"""The random programs that test tracing and replay do on a device what they do plainly."""

import os
import random

import pytest

import test_generated
import test_generated_python

SEEDS = range(int(os.environ.get("PROGRAMS", "20")))


def in_64_bits(setup):
    """The programs amplify float32's rounding, which differs on a device."""
    return setup.replace('"f4"', '"f8"').replace("float32", "float64")


@pytest.mark.sweep
@pytest.mark.parametrize("seed", SEEDS)
def test_views_and_writes(as_plain, seed):
    lines = test_generated.program(random.Random(seed))
    setup = in_64_bits(test_generated.SETUP.format(seed=0))
    assert as_plain("\n".join([*lines, "r = a * 2"]), setup).statements


@pytest.mark.sweep
@pytest.mark.parametrize("seed", SEEDS)
def test_python(as_plain, seed):
    cell = test_generated_python.program(random.Random(seed))
    setup = in_64_bits(test_generated_python.SETUP.format(library="np", seed=0))
    assert as_plain(f"a = a * 1.5\n{cell}", setup).statements
