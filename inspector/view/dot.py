"""The first screen of a view model as DOT and as a picture, for places without the viewer."""

from __future__ import annotations

import collections
import functools
import itertools
import os
import textwrap
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import graphviz

from inspector.view import amounts
from inspector.view.model import View

MOST_BOXES = 30

# The viewer's hues, as they look on a light theme.
_FILLS = {
    "input": "#e8f5ed", "output": "#e8f5ed", "api": "#ebf2fd", "method": "#f1f3f5",
    "host": "#fdf0e3", "call": "#ece6fb", "layer": "#f7e6f4", "transform": "#f3efdb",
    "loop": "#dff1f3", "chunk": "#ededed",
}  # fmt: skip
_HAZARDS = ("promotion", "broadcast")
_RED = "#dc2626"
_MARK = {"color": "#c52378", "penwidth": "2"}
_MARK_FILL = "#fbe4f0"
_TONES = {"good": "#15803d", "bad": _RED, "plain": "#111111"}
_MOST_MARKS = 3
_FEWEST_JOINED = 4
_MOST_LETTERS = 48
_PNG_DPI = "192"
_Node = dict[str, Any]
_Edge = dict[str, Any]


def to_svg(view: View) -> str:
    return _render(to_graphviz(view).source)


def to_picture(view: View, file_format: str) -> bytes:
    """A whole file: DOT, or what Graphviz draws from it."""
    graph = to_graphviz(view, opens_further=True)
    graph.attr(pad="0.15", **({"dpi": _PNG_DPI} if file_format == "png" else {}))
    source: str = graph.source
    return source.encode() if file_format == "dot" else _draw(source, file_format)


@functools.lru_cache(maxsize=16)
def _render(source: str) -> str:
    """A cell that is run again mostly has the same graph."""
    text = _draw(source, "svg").decode()
    return text[text.index("<svg") :]


def _draw(source: str, file_format: str) -> bytes:
    import pygraphviz

    _load_fonts()
    drawn: bytes = pygraphviz.AGraph(string=source).draw(format=file_format, prog="dot")
    return drawn


@functools.cache
def _load_fonts() -> None:
    """The bundled Fontconfig complains once about newer system files, into the cell's output."""
    import pygraphviz

    saved = os.dup(2)
    try:
        with Path(os.devnull).open("w") as sink:
            os.dup2(sink.fileno(), 2)
            pygraphviz.AGraph(string="digraph { a }").draw(format="svg", prog="dot")
    finally:
        os.dup2(saved, 2)
        os.close(saved)


def to_graphviz(view: View, *, opens_further: bool = False) -> graphviz.Digraph:
    """With `opens_further`, for where no viewer is at hand, groups open while there is room."""
    graph = graphviz.Digraph(
        graph_attr={
            "bgcolor": "white",
            "compound": "true",
            "nodesep": "0.25",
            "ranksep": "0.3",
            "fontname": "Helvetica",
            "fontsize": "11",
        },
        node_attr={
            "shape": "box",
            "style": "rounded,filled",
            "fontname": "Helvetica",
            "fontsize": "11",
            "color": "#94a3b8",
        },
        edge_attr={
            "color": "#64748b",
            "arrowsize": "0.6",
            "fontname": "Helvetica",
            "fontsize": "9",
        },
    )
    if answer := view.get("answer"):
        headline = textwrap.wrap(answer["headline"], _MOST_LETTERS, max_lines=6)
        graph.attr(label=_text(*headline), labelloc="t", fontcolor=_TONES[answer["tone"]])
    elif remarks := _remarks(view):
        tone = "bad" if view["error"] else "plain"
        graph.attr(label=_text(*remarks), labelloc="t", fontcolor=_TONES[tone])
    screen = _Screen(view)
    if opens_further:
        screen.open_further()
    screen.draw(graph, None)
    screen.connect(graph, view["edges"])
    return graph


def _remarks(view: View) -> list[str]:
    """What an empty picture says for itself."""
    if view["nodes"]:
        return []
    reason = view["error"]["text"] if view["error"] else view["summary"]
    return textwrap.wrap(f"{view['name']}: {reason}", _MOST_LETTERS, max_lines=6)


class _Screen:
    def __init__(self, view: View) -> None:
        self._nodes: dict[int, _Node] = {node["id"]: node for node in view["nodes"]}
        self._children: dict[int | None, list[_Node]] = collections.defaultdict(list)
        for node in view["nodes"]:
            self._children[node["parent"]].append(node)
        self._boxes: dict[int, str] = {}
        self._stand_ins: dict[int, int] = {}
        """For each node in a box such as `170 more` or `lambda ×19`, the first one there."""
        failed = view["error"]["node"] if view["error"] else None
        self._failed = set(self._ancestry(failed if failed in self._nodes else None))
        focus = (view.get("answer", {}).get("focus") or {}).get("node")
        self._pinned = self._failed | set(self._ancestry(focus if focus in self._nodes else None))
        self._open = set(self._pinned)
        parent = None
        while (
            len(
                inner := [n for n in self._children[parent] if n["kind"] not in ("input", "output")]
            )
            == 1
        ):
            parent = inner[0]["id"]
            self._open.add(parent)
        self._room = MOST_BOXES
        self._marks: dict[int, dict[str, None]] = collections.defaultdict(dict)
        for node_id, mark in _marks(view):
            for holder in self._ancestry(node_id):
                self._marks[holder][mark] = None
        retraced = {retrace["node"] for retrace in view.get("retraces", ())} & self._nodes.keys()
        self._retraced = {holder for node_id in retraced for holder in self._ancestry(node_id)}
        self._hazards: dict[int, dict[str, None]] = collections.defaultdict(dict)
        for node in view["nodes"]:
            flags = [*node.get("flags", ()), *node.get("withheld", {}).get("flags", ())]
            for kind in filter(_HAZARDS.__contains__, flags):
                for holder in self._ancestry(node["id"]):
                    self._hazards[holder][kind] = None
        for parent, children in self._children.items():
            runs = (list(run) for _, run in itertools.groupby(children, self._call_site))
            self._children[parent] = [box for run in runs for box in self._joined(run)]

    def _call_site(self, node: _Node) -> object:
        if node["id"] in self._open or not node.get("span"):
            return node["id"]
        return node["kind"], _title(node), node["span"]

    def _joined(self, run: list[_Node]) -> list[_Node]:
        """Side by side, the calls that `tree.map` makes for each leaf would be too wide to read."""
        if len(run) < _FEWEST_JOINED:
            return run
        first = run[0]
        for node in run:
            self._stand_ins[node["id"]] = first["id"]
            self._marks[first["id"]] |= self._marks[node["id"]]
            self._hazards[first["id"]] |= self._hazards[node["id"]]
            if node["id"] in self._retraced:
                self._retraced.add(first["id"])
        box = {key: first[key] for key in ("id", "kind", "expr")}
        flags = dict.fromkeys(flag for node in run for flag in node.get("flags", ()))
        return [box | {"label": f"{_title(first)} ×{len(run)}".strip(), "meta": "", "flags": flags}]

    def open_further(self) -> None:
        """Outer groups first."""
        opened = [node for parent in (None, *self._open) for node in self._children[parent]]
        waiting = collections.deque(node for node in opened if node["id"] not in self._open)
        room = MOST_BOXES - len(waiting)
        while waiting:
            group = waiting.popleft()
            inner = [] if group["id"] in self._stand_ins else self._children[group["id"]]
            if 0 < len(inner) <= room and _is_own(group, inner):
                room -= len(inner)
                self._open.add(group["id"])
                waiting.extend(inner)

    def _ancestry(self, node_id: int | None) -> list[int]:
        chain = []
        while node_id is not None:
            chain.append(node_id)
            node_id = self._nodes[node_id]["parent"]
        return chain

    def _shown(self, node_id: int) -> int:
        """The node whose box holds this one, or itself if it is an open group."""
        holders = (self._stand_ins.get(i, i) for i in self._ancestry(node_id))
        holder = next((i for i in holders if i in self._boxes), node_id)
        return self._stand_ins.get(holder, holder)

    def connect(self, graph: graphviz.Digraph, edges: list[_Edge]) -> None:
        """One arrow for each pair of boxes or open groups, after `draw`."""
        pairs: dict[tuple[int, int], list[_Edge]] = collections.defaultdict(list)
        for edge in edges:
            pairs[self._shown(edge["from"]), self._shown(edge["to"])].append(edge)
        for (source, target), merged in pairs.items():
            # Graphviz cannot join a group's border to what is inside it.
            if source in self._ancestry(target) or target in self._ancestry(source):
                continue
            onward = [edge for edge in merged if not edge.get("carried")]
            style = {} if onward else {"style": "dashed", "constraint": "false"}
            meta, *others = {edge["meta"] for edge in onward or merged}
            is_told = meta == self._nodes[source]["meta"] or self._nodes[target]["kind"] == "output"
            if not others and not is_told:
                style["label"] = _text(f" {meta}")
            for end, attribute in ((source, "ltail"), (target, "lhead")):
                if end not in self._boxes:
                    style[attribute] = f"cluster_{_name(end)}"
            graph.edge(self._boxes_in(source)[-1], self._boxes_in(target)[0], **style)

    def _boxes_in(self, shown: int) -> list[str]:
        if shown in self._boxes:
            return [self._boxes[shown]]
        return [name for child in self._children[shown] for name in self._boxes_in(child["id"])]

    def draw(self, graph: graphviz.Digraph, parent: int | None) -> None:
        rest = []
        for node in self._children[parent]:
            name, is_failed = _name(node["id"]), node["id"] in self._failed
            marks = list(self._marks[node["id"]])[:_MOST_MARKS]
            color = {"color": _RED, "penwidth": "2"} if is_failed else _MARK if marks else {}
            if node["id"] in self._open and self._children[node["id"]]:
                told = [] if parent is None else _totals(self._nodes[parent])
                totals = [line for line in _totals(node) if line not in told]
                with graph.subgraph(name=f"cluster_{name}") as cluster:
                    cluster.attr(
                        label=_text(_title(node), *totals),
                        labeljust="l",
                        fontcolor="black",
                        style="rounded",
                        **{"color": "#94a3b8", **color},
                    )
                    self.draw(cluster, node["id"])
            elif self._room > 0 or node["id"] in self._pinned:
                self._room -= 1
                self._boxes[node["id"]] = name
                retraced = ["retraced"] if node["id"] in self._retraced else []
                label = _label(node, self._hazards[node["id"]], [*marks, *retraced])
                fill = _MARK_FILL if marks else _FILLS[node["kind"]]
                graph.node(name, label, fillcolor=fill, **color)
            else:
                rest.append(node["id"])
        if rest:
            name = f"rest{rest[0]}".replace("-", "_")
            marks = list(dict.fromkeys(m for i in rest for m in self._marks[i]))[:_MOST_MARKS]
            label = _text(f"{len(rest)} more", *(f"[{mark}]" for mark in marks))
            graph.node(name, label, style="rounded,dashed", **(_MARK if marks else {}))
            self._boxes.update(dict.fromkeys(rest, name))
            self._stand_ins.update(dict.fromkeys(rest, rest[0]))


def _name(node_id: int) -> str:
    return f"n{node_id}".replace("-", "_")


def _is_own(group: _Node, inner: list[_Node]) -> bool:
    """A layer from another file, such as a framework's `Dense`, reads best as one box."""
    files = {node.get("span", {}).get("file") for node in (group, inner[0])}
    return group["kind"] != "layer" or len(files) == 1


def _marks(view: View) -> Iterable[tuple[int, str]]:
    """Those of the overlay that an answer is drawn with."""
    drawn = view.get("answer", {}).get("overlays", [])[:1]
    entries = (e for own in view["overlays"] if own["name"] in drawn for e in own["entries"])
    return ((entry[0], entry[1]) for entry in entries if isinstance(entry[1], str))


def _title(node: _Node) -> str:
    is_counted = "count" in node and not node.get("is_run")
    return f"{node['label']} ×{node['count']}" if is_counted else str(node["label"])


def _totals(node: _Node) -> list[str]:
    totals = node.get("totals", {})
    computed = [f"computes {totals['computed']}"] if "computed" in totals else []
    return [totals["params"], *computed] if "params" in totals else computed


def _label(node: _Node, hazards: Iterable[str], marks: Iterable[str]) -> str:
    flags = [f"[{flag}]" for flag in node.get("flags", ()) if flag not in ("guard", *_HAZARDS)]
    flags += [f"[hazard: {kind}]" for kind in hazards]
    # A symbolic shape may be long, and goes on in the next line.
    facts = textwrap.wrap(" ".join([node["meta"], *flags]).strip(), _MOST_LETTERS, max_lines=4)
    lines = [_title(node), node["expr"], *facts, *_collectives(node), *_totals(node)]
    lines += [f"[{mark}]" for mark in marks]
    return _text(*dict.fromkeys(filter(None, lines)))


def _collectives(node: _Node) -> Iterable[str]:
    for sent in node.get("collectives", ()):
        times = f" ×{sent['count']:,}" if sent["count"] > 1 else ""
        yield f"[{sent['kind']}{times} · {amounts.memory(sent['bytes'])}]"


def _text(*lines: str) -> str:
    """Escaped so that DOT takes none of it for markup, an escape or an entity."""

    def escape(line: str) -> str:
        line = "".join(c if c.isprintable() else " " for c in line)
        line = line if len(line) <= _MOST_LETTERS else line[: _MOST_LETTERS - 1] + "…"
        return line.replace("\\", "\\\\").replace("&", "&amp;")

    text: str = graphviz.nohtml("\\n".join(map(escape, lines)))
    return text
