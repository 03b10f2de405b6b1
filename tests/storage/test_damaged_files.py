"""A file loads and can be viewed and compared, or gets a message that names the cause."""

import copy
import json
import os
import pathlib
import random
import re

import pytest

import inspector
from inspector.storage import files
from inspector.view import primitives
from saved_traces import facts

SAMPLES = pathlib.Path(__file__).parents[1] / "samples"
SAMPLE = SAMPLES / "trace-1.json"
TEXT = SAMPLE.read_text()
ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "60"))


@pytest.fixture
def load(tmp_path):
    def load(content):
        content = json.dumps(content) if type(content) is dict else content
        path = tmp_path / "trace.json"
        path.write_bytes(content if type(content) is bytes else content.encode())
        return inspector.load(path)

    return load


@pytest.fixture
def document():
    return json.loads(TEXT)


def test_other_spellings_load_alike(load, document, tmp_path):
    indented = json.dumps(document, indent="\t", sort_keys=True, ensure_ascii=False)
    for content in (
        TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
        indented.encode("utf-16"),
        f"\ufeff{indented}".encode("utf-16-be"),
        document | {"added_later": [1.5]},
        json.loads(TEXT, parse_int=float),
    ):
        load(content).save(tmp_path / "again.json")
        assert json.loads((tmp_path / "again.json").read_text()) == document


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (" \n", "is empty"),
        (TEXT.encode("utf-16")[:1001], "cut short"),
        (b"\x80\x04\x95pickle", "no text in UTF-8 or UTF-16 at byte 0"),
        ("import os", "not JSON at line 1, column 1"),
        ("[1, 2]", "JSON without"),
        ((SAMPLES / "output-1.ipynb").read_text(), "is a notebook"),
        ("version https://git-lfs.github.com/spec/v1", "git lfs pull"),
        (TEXT.replace('"version": 1', '"version": 2'), "version 2 .* up to version 1.* upgrade"),
        (TEXT.replace('"version": 1', '"version": "1"'), "version must be an integer"),
        (TEXT.replace('"version": 1', '"version": NaN'), "bare NaN"),
        (TEXT.replace('"version": 1', f'"version": {"9" * 5000}'), "too many digits"),
        (TEXT.replace('"name": ', "<<<<<<< "), "damaged at line 4, column 1"),
        (TEXT + TEXT, "damaged at line .*extra data"),
        ("[" * 200_000, "nests too deeply|cut short|not JSON"),
    ],
    ids=lambda value: f"{value[:12]!a}",
)
def test_what_is_no_trace(load, content, message):
    with pytest.raises(inspector.LoadError, match=f"Cannot load .*trace.json.*({message})"):
        load(content)


def test_every_cut_is_called_one(load):
    for length in (*range(1, 60), *range(60, len(TEXT) - 2, 211)):
        with pytest.raises(inspector.LoadError, match="cut short: its JSON ends at line"):
            load(TEXT[:length])


def test_what_is_no_file(tmp_path, monkeypatch):
    with pytest.raises(FileNotFoundError, match=r"missing\.json: No such file") as caught:
        inspector.load(tmp_path / "missing.json")
    assert isinstance(caught.value, inspector.InspectorError)
    monkeypatch.setattr(files, "MOST_BYTES", 100)
    for path, message in ((tmp_path, "a directory"), (3, "got int"), (SAMPLE, "limit is 100")):
        with pytest.raises(inspector.LoadError, match=message):
            inspector.load(path)


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        (["__import__('os').getcwd()"], "no formula"),
        (["B # comment"], "no formula"),
        (["9**9**9**9", "(a+b+c+d)**40"], "more than 200 terms"),
        (["2**99999999999"], "degree over 64"),
        (["a+b+c"] * 30, "more than 200 terms"),
        (["-" * 900 + "B"], "nests deeper"),
        ([2**62] * 20, r"more than 2\*\*100 elements"),
        ([1] * 65, "65 axes"),
        ([-1], "must be from 0"),
    ],
)
def test_shapes_past_the_limits(load, document, shape, message):
    next(row for row in document["types"] if "shape" in row)["shape"] = shape
    with pytest.raises(inspector.LoadError, match=rf"types\[\d\].shape.* {message}"):
        load(document)


def test_harmless_shapes_that_add_up_past_the_limit(load, document):
    for number, row in enumerate(document["types"]):
        row["shape"] = ["+".join(f"{name}{number}" for name in "abcdefg")] * 2
    with pytest.raises(inspector.LoadError, match="total size that multiplies out to more than"):
        load(document)


def test_loops_and_nesting_past_the_limits(load, document):
    statement = {"kind": "loop", "name": "for", "style": "group", "span": 0, "place": "device"}
    body = [statement | {"id": 1}]
    document["statements"] = [
        statement | {"id": 0, "runs": [{"first": 0, "count": 10**15, "body": body}]}
    ]
    with pytest.raises(inspector.LoadError, match=r"runs\[0\].count exceeds the limit of 50,000"):
        load(document)
    for number in reversed(range(200)):
        body = document["statements"] = [statement | {"id": number, "kind": "call", "body": body}]
    with pytest.raises(inspector.LoadError, match="nests deeper than the limit of 120"):
        load(document)


def nested(document, kind, depth, count):
    """Groups around one statement that defines nothing."""
    leaf = next(own for own in document["statements"] if own["name"] == "truth")
    body = [leaf | {"id": depth, "operands": [{"value": -1}, True]}]
    for number in reversed(range(depth)):
        group = {"id": number, "kind": kind, "name": "f", "style": "group", "span": 0}
        runs = [{"first": 0, "count": count, "body": body}]
        body = [group | {"place": "host"} | ({"runs": runs} if kind == "loop" else {"body": body})]
    rest = {"outputs": [], "breaks": [], "warnings": []}
    return document | {"statements": body, "estimates": {"device": "cpu:0"}} | rest


@pytest.mark.parametrize("kind", ["call", "loop"])
def test_the_deepest_nesting_is_usable(load, document, kind, tmp_path):
    trace = load(nested(document, kind, 120, 1))
    use(trace, trace, tmp_path)
    assert len(list(trace.ir.walk())) == 121


def test_small_files_that_stand_for_much(load, document):
    with pytest.raises(inspector.LoadError, match="steps to draw"):
        load(nested(document, "loop", 23, 2))
    trace = load(nested(document, "loop", 2, 3000))
    assert trace._view()["summary"].startswith("9,000,000 statements")
    with pytest.raises(inspector.InspectorError, match="compared up to 5,000,000"):
        trace.diff(trace)
    with pytest.raises(inspector.InspectorError, match="profiled up to 50,000,000"):
        load(nested(document, "loop", 2, 5000)).profile()


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("device", 0, "device must be a string"),
        ("sizes", [["B", -1]], r"sizes\[0\]\[1\] must be from 0"),
        ("costs", [[0, "jax"]], r"costs\[0\] must have 6 items"),
        ("costs", [[999, "jax", 1, 1, 1, 1]], r"costs\[0\]\[0\] is 999"),
        ("costs", [[0, "jax", 1, "print(", 1, 1]], r"costs\[0\]\[3\] .* no formula"),
        ("costs", [[0, "jax", "(a+b)**7", "(c+d)**7", 1, 1]], "costs have a sum that multiplies"),
        ("views", [[0, 9, 0]], r"views\[0\]\[1\] is 9"),
        ("transforms", [[0, 9]], r"transforms\[0\]\[1\] is 9"),
        ("interiors", [{"steps": [], "alive": []}], r"interiors\[0\].steps is empty"),
        ("interiors", [{"steps": [[0, -1]], "alive": []}], r".*steps\[0\]\[1\] must be from 0"),
        ("interiors", [{"steps": [[99, 1]], "alive": []}], ".* is no statement inside"),
        ("interiors", [{"steps": [[[0, 5], 1]], "alive": []}], ".* is no iteration"),
    ],
)
def test_damaged_estimates(load, document, key, value, message):
    document["estimates"][key] = value
    with pytest.raises(inspector.LoadError, match=rf"estimates\.{message}"):
        load(document)


@pytest.mark.parametrize("size", ["B**B**B**B", "((B**64//2)**64//2)**64", 2**62])
def test_sizes_too_large_to_profile(load, document, size):
    document["types"][document["inputs"][0]["type"]]["shape"] = [size]
    with pytest.raises(inspector.InspectorError, match="too large to profile"):
        load(document).profile()


def test_names_are_only_names(load, document, tmp_path):
    code = f"__import__('pathlib').Path({str(tmp_path / 'ran')!r}).touch()"
    document["types"][0] |= {"dtype": code, "itemsize": 4}
    for row in document["structures"]:
        row["class"] = code
    document["error"] = {"type": code, "base": "exec", "message": code}
    assert code in facts(load(document))["error"][0]
    assert not (tmp_path / "ran").exists()


ODD = (None, True, -1, 0, 1, 2, 10**30, 1.5, "", "B*T", "\ud800\0", [], {}, [[]], {"value": 0})
WORDS = {
    "kind": ("api", "method", "call", "layer", "transform", "loop", "host", "tuple", "dict"),
    "style": ("function", "method", "attribute", "operator", "guard", "group"),
    "flags": (["backward"], ["implicit"], ["backward", "transposed"], ["jax"]),
    "name": ("getitem", "setitem", "add", "neg", "jax.vmap", "jax.lax.scan", "init", "raise"),
    "holder": ("python", "jax"),
    "place": ("nowhere", "host", "device"),
    "shape": ([None], ["B", "B//2"], ["min(B,3)-B%4", "int(0.5*T)**2", "-f(B>1)[0]"], [], [0]),
}


def places(value):
    """Each container in a document, with each of its keys."""
    keys = value if type(value) is dict else range(len(value)) if type(value) is list else ()
    for key in keys:
        yield value, key
        yield from places(value[key])


def mutated(text, rng, part=None):
    if rng.random() < 0.1:
        data, at = bytearray(text.encode()), rng.randrange(len(text))
        data[at : at + rng.choice((0, 1, 1, 40))] = rng.choice((b"7", b"", rng.randbytes(2)))
        return bytes(data)
    document = json.loads(text)
    found = list(places(document))
    targets = list(places(document[part])) if part else found
    for _ in range(rng.choice((1, 1, 2))):
        (holder, key), way = rng.choice(targets), rng.randrange(2 if part else 0, 6)
        word = rng.choice(list(WORDS))
        takers = [own for own, k in found if k == (word if word != "flags" else "style")]
        if way < 2:
            rng.choice(takers)[word] = copy.deepcopy(rng.choice(WORDS[word]))
        elif way == 2:
            holder[key] = copy.deepcopy(rng.choice(ODD))
        elif way == 3:
            del holder[key]
            break
        else:
            # A value from a like place often fits, and so gets past the first checks.
            holder[key] = copy.deepcopy(rng.choice([own[k] for own, k in targets if k == key]))
    return json.dumps(document)


def use(trace, original, folder):
    facts(trace)
    trace._repr_mimebundle_()
    for report in (original.diff(trace), trace.diff(original)):
        assert str(report)
        report._presentation.view(report)
    for node in trace._view()["nodes"][::9]:
        try:
            primitives.listing(trace.ir, node["id"])
        except inspector.ReplayError as error:
            assert "loaded from a file" in str(error)  # noqa: PT017
    try:
        profile = trace.profile()
    except inspector.InspectorError as error:
        assert re.search("no estimates|too large to profile", str(error))  # noqa: PT017
    else:
        assert profile._repr_mimebundle_()["text/plain"]
    trace.save(folder / "again.json")


@pytest.mark.sweep
@pytest.mark.parametrize("part", [None, "estimates"])
def test_mutations_are_refused_or_usable(load, tmp_path, part):
    """`FUZZ_ROUNDS=20000` searches further."""
    original, refused, rounds = inspector.load(SAMPLE), 0, ROUNDS // 2 if part else ROUNDS
    for seed in range(rounds):
        try:
            trace = load(mutated(TEXT, random.Random(seed), part))
        except inspector.LoadError:
            refused += 1
        else:
            use(trace, original, tmp_path)
    assert 0.2 < refused / rounds < 0.8
