"""Reads what a viewer has painted."""

from browser.lab import Viewer, settle

_READ = """(node, inset) => {
    const canvas = node.closest('.gi-stage').querySelector('.gi-canvas');
    const [box, frame] = [node, canvas].map(each => each.getBoundingClientRect());
    const x = (box.left + inset - frame.left) * devicePixelRatio;
    const y = (box.top + box.height / 2 - frame.top) * devicePixelRatio;
    return [...canvas.getContext('2d').getImageData(x, y, 1, 1).data].slice(0, 3);
}"""


def border_colour(viewer: Viewer, start: str) -> list[int]:
    """The red, green and blue on the left border of a node."""
    settle(viewer.root.page)
    return viewer.node(start).evaluate(_READ, 0)


def colour_in(viewer: Viewer, start: str) -> list[int]:
    """The red, green and blue that a node is filled with."""
    settle(viewer.root.page)
    return viewer.node(start).evaluate(_READ, 4)
