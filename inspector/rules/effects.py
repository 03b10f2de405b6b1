"""What library functions do with their arguments, by their dotted names."""

from __future__ import annotations

import enum
import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from inspector.ir.nodes import Operation
from inspector.ir.origins import weakly_cached
from inspector.rules.jax_internals import WITH_EFFECTS
from inspector.rules.names import qualified_name


class Effect(enum.Enum):
    INSPECTS = enum.auto()
    """Reads no value: only types, shapes and lengths."""
    MOVES = enum.auto()
    """Passes objects along without looking into arrays."""
    COMPUTES = enum.auto()
    """A pure function of its arguments, so a replay may call it again."""
    STAGES = enum.auto()
    """Written in JAX, and may call functions that it is given."""
    SHOWS = enum.auto()
    """Reads values for output, and nothing comes back."""
    VARIES = enum.auto()
    """Gives another answer each time."""
    REFLECTS = enum.auto()
    """Reaches the user's variables by name, past the hooks."""
    UNKNOWN = enum.auto()


class Callee(NamedTuple):
    """`name` keys the tables of rules and effects, and `operation` is what the IR shows."""

    operation: Operation
    name: str
    effect: Effect
    cause: str = "unknown"
    """The graph break that it makes, if it cannot be called again."""

    @property
    def is_numpy(self) -> bool:
        return self.name.startswith(("numpy.", "scipy.", "ndarray."))

    @property
    def is_jax(self) -> bool:
        return self.name.startswith("jax.")


def _names(prefix: str, words: str) -> str:
    return " ".join(f"{prefix}.{word}" for word in words.split()) + " "


# The longest listed prefix of a name decides.
_TABLE = {
    Effect.INSPECTS: _names("builtins", "len isinstance issubclass type id callable hasattr dir")
    + _names("numpy", "shape ndim size result_type finfo iinfo isscalar iscomplexobj isrealobj")
    + _names("numpy", "issubdtype can_cast dtype errstate einsum_path common_type")
    + _names("jax.numpy", "shape ndim size result_type finfo iinfo isscalar issubdtype")
    + _names("jax.numpy", "iscomplexobj isrealobj can_cast isdtype")
    + _names("jax", "block_until_ready typeof tree.structure tree_util.tree_structure")
    + _names("jax.Array", "block_until_ready copy_to_host_async devices is_deleted delete")
    + "inspector",
    Effect.MOVES: _names("builtins", "list tuple dict zip enumerate reversed iter next slice super")
    + _names("builtins", "range getattr setattr object dict_items dict_values dict_keys generator")
    + _names("builtins", "property staticmethod classmethod coroutine async_generator")
    + _names("itertools", "chain product pairwise zip_longest cycle islice repeat tee batched")
    + _names("itertools", "combinations permutations")
    + _names("functools", "partial wraps update_wrapper")
    + _names("collections", "deque OrderedDict defaultdict namedtuple")
    + _names("jax.tree", "leaves flatten unflatten transpose flatten_with_path leaves_with_path")
    + _names("jax.tree_util", "tree_leaves tree_flatten tree_unflatten Partial")
    + "types.SimpleNamespace dataclasses.replace dataclasses.field typing asyncio contextlib "
    + "tqdm",
    Effect.COMPUTES: _names("builtins", "float int complex bool abs round divmod pow hash")
    + _names("builtins", "min max sum sorted any all")
    + _names("builtins.list", "index count")
    + _names("builtins.tuple", "index count")
    + "math cmath operator _operator statistics copy.copy copy.deepcopy numpy scipy ndarray "
    + "jax.device_get jax.Array",
    Effect.STAGES: "jax jaxlib optax einops chex "
    + _names("jax.experimental", "ode sparse jet checkify pallas shard_map pjit"),
    Effect.SHOWS: _names("builtins", "print repr str format ascii")
    + _names("numpy", "save savez savez_compressed savetxt array2string array_str array_repr")
    + _names("ndarray", "tofile dump dumps")
    + _names("jax.debug", "print visualize_array_sharding")
    + _names("tqdm.std.tqdm", "set_postfix set_postfix_str set_description update write")
    + "logging pprint warnings.warn IPython.core.display_functions",
    Effect.VARIES: "random _random secrets time uuid posix.urandom datetime.datetime.now "
    "_io io os.getenv builtins.open builtins.input "
    + _names("pathlib.Path", "open read_text read_bytes")
    + _names("pathlib._local.Path", "open read_text read_bytes")
    + "pathlib._abc.PathBase.read_bytes IPython.core.interactiveshell._modified_open",
    Effect.REFLECTS: _names("builtins", "eval exec globals locals vars")
    + _names("IPython.core.interactiveshell.InteractiveShell", "run_line_magic run_cell_magic")
    + "IPython.core.interactiveshell.InteractiveShell.run_cell",
    Effect.UNKNOWN: _names("numpy", "load loadtxt genfromtxt fromfile fromregex memmap frombuffer")
    + _names("numpy", "ndarray recarray char.chararray")  # they hand out memory as they find it
    + _names("numpy", "nditer ndenumerate nested_iters flatiter seterr seterrcall")
    + _names("numpy", "set_printoptions setbufsize shares_memory may_share_memory random")
    + _names("numpy", "bmat vectorize frompyfunc ctypeslib lib.format lib._format_impl from_dlpack")
    + _names("numpy.lib.stride_tricks", "as_strided")
    + _names("ndarray", "resize setflags setfield getfield base data ctypes flat flags strides")
    + _names("builtins.list", "sort remove")
    + _names("collections.deque", "count index remove")
    + _names("scipy", "io datasets")
    + _names("jax", "debug config pure_callback experimental profiler distributed new_ref ref")
    + WITH_EFFECTS,
}
_EFFECTS = {name: effect for effect, names in _TABLE.items() for name in names.split()}

# They pass a function's results along, so they only move values if that function is followed.
MAPPERS = frozenset(
    (
        _names("builtins", "map")
        + "itertools.starmap functools.reduce "
        + _names("jax.tree", "map map_with_path reduce")
        + _names("jax.tree_util", "tree_map tree_map_with_path tree_reduce")
    ).split()
)
# They iterate over their arguments, and hand out the items untouched.
ITERATING = frozenset(
    (
        _names("builtins", "list tuple zip enumerate iter map list.extend")
        + _names("itertools", "chain product pairwise zip_longest cycle islice combinations")
        + "functools.reduce"
    ).split()
)
# They take all the items of an iterator, and would do the same with a list of them.
DRAINING = frozenset(
    (
        _names("builtins", "sum min max sorted str.join") + "math.fsum math.prod numpy.fromiter"
    ).split()
)
# The shape of the result depends on the values of an array argument.
SIZED_BY_DATA = frozenset(
    [
        "nonzero",
        "flatnonzero",
        "argwhere",
        "unique",
        "unique_values",
        "unique_counts",
        "unique_all",
        "unique_inverse",
        "extract",
        "compress",
        "bincount",
        "setdiff1d",
        "union1d",
        "intersect1d",
        "setxor1d",
        "trim_zeros",
    ]
)
# Whether these give a view or a copy depends on the memory order of the argument.
VIEWS_BY_LAYOUT = frozenset(["reshape", "ravel", "ascontiguousarray", "asfortranarray", "require"])
# Whether these hand back their argument itself depends on its values.
PASSES_BY_VALUE = frozenset({"numpy.asarray_chkfinite", "numpy.real_if_close", "numpy.trim_zeros"})
MEASURING = frozenset(
    {"builtins.len", "numpy.shape", "numpy.size", "jax.numpy.shape", "jax.numpy.size"}
)
MAKES_A_GENERATOR = frozenset(map(qualified_name, (np.random.default_rng, np.random.RandomState)))
_HARMLESS_MAGICS = "matplotlib config pip conda env pwd cd ls who whos load_ext reload_ext xmode"

# The generator behind `np.random.normal` and its like.
GLOBAL_GENERATOR: Any = inspect.getattr_static(np.random, "normal").__self__

_WRITES_FIRST = frozenset(
    (
        _names("numpy", "copyto put putmask place put_along_axis fill_diagonal")
        + _names("ndarray", "sort partition fill put setitem set_flat set_real set_imag")
    ).split()
)
_IN_PLACE_KEYWORDS = ("overwrite_", "inplace")


@functools.lru_cache(maxsize=4096)
def effect_of(name: str) -> Effect:
    while name and name not in _EFFECTS:
        name = name.rpartition(".")[0]
    return _EFFECTS.get(name, Effect.UNKNOWN)


def reaches_variables(name: str, first_argument: Any) -> bool:
    """Whether a call of a function that reflects can get at the user's variables."""
    if name.endswith("_magic"):
        return str(first_argument) not in _HARMLESS_MAGICS.split()
    return name != "builtins.vars" or first_argument is None


def reads_layout(name: str, leaves: Sequence[Any]) -> bool:
    """Whether the values that a NumPy call gives depend on its argument's memory order."""
    last = name.rpartition(".")[2]
    if last in ("tobytes", "ravel", "flatten", "reshape"):
        return any(type(leaf) is str and leaf.upper() in ("A", "K") for leaf in leaves)
    return last in ("view", "isfortran")


def written_arguments(
    name: str, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> list[Any]:
    """The arguments that a NumPy or SciPy call writes, even where no value happens to change."""
    written = [kwargs[key] for key in ("out", "output") if key in kwargs]
    last = name.rpartition(".")[2]
    first = [*args, *kwargs.values()][:1]
    if type(function) is np.ufunc:
        written += args[function.nin :]
    elif name in _WRITES_FIRST or (last == "at" and name.startswith("numpy.")):
        written += first
    elif last == "shuffle":
        written += [*args, *kwargs.values()][1:2]
    elif (last == "nan_to_num" and not kwargs.get("copy", args[1] if len(args) > 1 else True)) or (
        last == "byteswap" and len(args) > 1 and args[1]
    ):
        written += first
    elif any(key.startswith(_IN_PLACE_KEYWORDS) and kwargs[key] is True for key in kwargs):
        written += [*args, *kwargs.values()]
    elif len(args) > 1:
        original = getattr(np, last, None) if name.startswith("ndarray.") else function
        written += args[_out_position(original) :][:1]
    parts = [p for value in written for p in (value if type(value) is tuple else [value])]
    return [part for part in parts if isinstance(part, np.ndarray)]


def _out_position(function: Callable[..., Any] | None) -> int:
    try:
        return _cached_out_position(function)
    except (TypeError, ValueError):
        return _NO_POSITION


_NO_POSITION = 1 << 30


@weakly_cached
def _cached_out_position(function: Callable[..., Any]) -> int:
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return _NO_POSITION
    for position, parameter in enumerate(parameters):
        if parameter.kind not in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD):
            break
        if parameter.name in ("out", "output"):
            return position
    return _NO_POSITION
