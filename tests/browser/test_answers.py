"""Answers to the debugging questions: drawn from an output, and asked for from a viewer."""

import re

import pytest
from playwright.sync_api import Locator, expect

from browser.lab import Lab, Viewer, rect
from browser.models import network
from browser.pixels import colour_in

pytestmark = pytest.mark.browser

SETUP = """
%load_ext inspector
import inspector, pathlib, time, numpy as np
np.seterr(all="ignore")
def block(x, shift):
    moved = x - shift
    return np.sqrt(moved) + 2
start = np.linspace(2, 3, 96).reshape(2, 6, 8)
shifts = [np.full(8, 2.5 if i == 3 else 0.5) for i in range(6)]
shifts[3][0] = 12345.0
""".strip()
CELL = "%%trace\nx = start\nfor shift in shifts:\n    x = block(x, shift)\ntotal = x.sum()"
ENDLESS = """
from inspector.runtime import progress
def endless(self):
    with progress.Work("Counting sheep", 10**6) as work:
        while True:
            time.sleep(0.01)
            work.advance()
inspector.last().__class__.scales = endless
""".strip()
UNFINISHED = """
import pathlib, time
from inspector.runtime import progress
with progress.Work("Counting sheep", 10) as work:
    while not pathlib.Path("done").exists():
        time.sleep(0.05)
        work.advance(0)
""".strip()
WAIT = "while not pathlib.Path('resume').exists():\n    time.sleep(0.05)"


def answer_of(viewer: Viewer) -> Locator:
    return viewer.root.get_by_role("region", name="Answer")


def iteration(viewer: Viewer) -> Locator:
    return viewer.details.get_by_role("textbox", name="Iteration")


def open_values(viewer: Viewer) -> Locator:
    viewer.details.locator(".gi-values summary").click()
    return viewer.details.locator(".gi-values")


def test_a_saved_answer_opens_at_its_focus_and_leads_to_statements(lab: Lab):
    text = '<img src=x onerror="window.injected=1">'
    rows = [{"cells": [text, "2 ms"], "place": {"node": 6, "indices": [2]}}]
    points = [
        {"at": i, "value": 10.0**-i, "label": text, "place": {"node": 8, "indices": [i]}}
        for i in range(12)
    ]
    answer = {
        "id": "a",
        "headline": text,
        "tone": "plain",
        "lines": [text],
        "overlays": ["Found"],
        "focus": {"node": 7, "indices": [9]},
        "tables": [{"title": "Rows", "columns": [text, "Time"], "count": 3, "rows": rows}],
        "charts": [{"title": "Scale", "unit": "", "scale": True, "count": 12, "points": points}],
    }
    overlay = {"name": "Found", "unit": "", "entries": [[7, "culprit", [9]]]}
    lab.open(network() | {"answer": answer, "overlays": [overlay], "overlay": "Found"})
    viewer = lab.viewer(0)
    expect(viewer.selected).to_contain_text("culprit")
    expect(iteration(viewer)).to_have_value("9")
    assert viewer.shows(viewer.selected)

    answer_of(viewer).get_by_role("row").last.click()
    expect(viewer.selected).to_contain_text("hidden")
    expect(iteration(viewer)).to_have_value("2")
    viewer.press("Scale")
    chart = viewer.root.get_by_role("slider")
    chart.click(position={"x": rect(chart)["width"] - 2, "y": 80})
    expect(iteration(viewer)).to_have_value("11")
    lab.page.keyboard.press("ArrowLeft")
    expect(iteration(viewer)).to_have_value("10")
    expect(lab.page.locator('img[src="x"]')).to_have_count(0)

    viewer.toggle("block ×12")
    expect(viewer.node("block ×12")).to_contain_text("culprit")
    red, green, _ = colour_in(viewer, "block ×12")
    assert red > green + 15
    viewer.press("Dismiss the answer")
    expect(viewer.node("block ×12")).not_to_contain_text("culprit")

    sidebar = lab.show_sidebar().painted()
    sidebar.press("Profile")
    expect(sidebar.root.get_by_role("alert")).to_contain_text("none is running")


def test_the_sidebar_finds_a_nan_shows_its_values_and_saves_none(lab: Lab):
    name = lab.open(SETUP, CELL, "len(In), get_ipython().execution_count")
    lab.run(0, 1)
    sidebar = lab.show_sidebar().painted()
    sidebar.press("Find NaNs")
    expect(answer_of(sidebar)).to_contain_text("NaN")
    expect(sidebar.selected).to_contain_text("np.sqrt")
    expect(iteration(sidebar)).to_have_value("3")
    expect(sidebar.root.locator(".gi-headline .gi-location")).to_be_hidden()
    assert rect(lab.sidebar)["width"] <= 260
    assert sidebar.painted().shows(sidebar.selected)

    values = open_values(sidebar)
    expect(values).to_contain_text(re.compile(r"NaN1\d%"))
    assert sidebar.shows(sidebar.selected)
    values.get_by_role("spinbutton").fill("1")
    lab.page.keyboard.press("Enter")
    expect(values).to_have_attribute("aria-busy", "false")
    values.get_by_role("img", name="Heat map").hover(position={"x": 3, "y": 3})
    expect(values).to_contain_text("[1, 0, 0]NaN")
    sidebar.press("Previous iteration")
    expect(values).to_contain_text("NaN0%")

    lab.run(2)
    expect(lab.output(2)).to_contain_text("(4, 4)")
    lab.command("docmanager:save")
    assert "histogram" not in (lab.folder / name).read_text()


def test_the_sidebar_profiles_and_compares_with_the_previous_run(lab: Lab):
    lab.open(SETUP, CELL)
    lab.run(0, 1)
    sidebar = lab.show_sidebar().painted()
    lab.command("graph-inspector:diff")
    expect(sidebar.root.get_by_role("alert")).to_contain_text("no previous run")
    sidebar.press("Profile")
    answer_of(sidebar).get_by_role("row").nth(2).click()
    expect(sidebar.selected).to_have_count(1)

    lab.editor(1).type_at(5, "End", " * 2")
    lab.run(1)
    expect(answer_of(sidebar)).to_have_count(0)
    sidebar.painted().press("Diff")
    sidebar.root.get_by_role("menuitem", name="previous run").click()
    expect(sidebar.node("total")).to_contain_text("added")


@pytest.mark.slow
def test_an_analysis_waits_for_a_cell_and_can_be_stopped(lab: Lab):
    lab.open(SETUP, CELL, ENDLESS, WAIT, "6 * 7")
    lab.run(0, 1, 2)
    sidebar = lab.show_sidebar().painted()
    lab.start(3)
    sidebar.press("Scales")
    progress = sidebar.root.get_by_role("progressbar")
    # Other questions are answered while it waits, and while it runs.
    sidebar.node("total").click()
    expect(sidebar.details).to_contain_text("reduce_sum")
    expect(progress).to_have_accessible_name("Waiting for the kernel…")
    (lab.folder / "resume").touch()
    expect(progress).to_have_accessible_name("Counting sheep…")
    sidebar.node("moved").click()
    expect(sidebar.details).to_contain_text("sub(")
    sidebar.press("Stop")
    expect(progress).to_have_count(0)
    lab.run(4)
    expect(lab.output(4)).to_contain_text("42")


@pytest.mark.slow
def test_a_progress_bar_goes_when_the_work_is_done(lab: Lab):
    lab.open(UNFINISHED)
    lab.start(0)
    bar = lab.output(0).get_by_text("Counting sheep")
    expect(bar).to_be_visible()
    (lab.folder / "done").touch()
    expect(bar).to_be_hidden()


@pytest.mark.slow
def test_a_widget_asks_too_and_a_retrace_says_why(lab: Lab):
    setup = "%load_ext inspector\nimport inspector, jax\ndouble = jax.jit(lambda v: v * 2)"
    cell = "%%trace --quiet\na = double(jax.numpy.ones(3))\nb = double(jax.numpy.ones(4))"
    lab.open(setup, cell, "inspector.last().widget()")
    lab.run(0, 1, 2)
    viewer = lab.viewer(2)
    viewer.root.get_by_text("1 retrace").click()
    viewer.root.locator(".gi-finding").click()
    expect(viewer.details).to_contain_text("from f32[3] to f32[4]")
    expect(viewer.root.locator(".gi-legend")).to_contain_text("retraced")
    expect(open_values(viewer)).to_contain_text("mean2")
    viewer.press("Analyse")
    viewer.root.get_by_role("menuitem", name="Find NaNs").click()
    expect(viewer.root.locator(".gi-answer.gi-is-good")).to_be_visible()


def test_the_sidebar_ranks_layers_under_int8(lab: Lab):
    setup = f"{SETUP}\nweights = list(np.random.default_rng(0).normal(size=(4, 8, 8)) / 3)"
    cell = "%%trace\nx = start\nfor w in weights:\n    x = np.tanh(x @ w)"
    # The outliers meet only zeros, so they cost every channel its precision and saturate nothing.
    lab.open(f"{setup}\nweights[1][:, 0] = 0\nweights[2][0] = 500", cell)
    lab.run(0, 1)
    sidebar = lab.show_sidebar().painted()
    sidebar.press("Int8")
    expect(answer_of(sidebar)).to_contain_text("Quantizing 4 sites changes x by", timeout=60_000)
    worst = answer_of(sidebar).get_by_role("row").nth(1)
    expect(worst.get_by_role("cell")).to_contain_text(["weights[2]", "100%", re.compile("^0.0 dB")])
    worst.click()
    expect(iteration(sidebar)).to_have_value("2")
