"""Wrap each expression in a hook that sees its value and hands it back.

`f(a)` becomes `see(3, see(1, f)(see(2, a)))`. The operations stay native, in the user's own frame,
so `locals()`, `super()`, warnings and tracebacks are as they were.
"""

from __future__ import annotations

import ast
import sys
from collections.abc import Callable, Sequence
from typing import Any

from inspector.capture.rewrite import syntax
from inspector.capture.rewrite.sites import Kind, Scope, Site, Storage, Use, new_site
from inspector.capture.rewrite.syntax import NOT_CONSTANT, OPERATOR_NAMES, Source, changed
from inspector.capture.state.provenance import Operand

_COMPREHENSIONS_HAVE_FRAMES = sys.version_info < (3, 12)
_LOCALS_ARE_BORROWED = sys.version_info >= (3, 14)

Rewritten = tuple[ast.expr, Site]


class ExpressionRewriter:
    def __init__(
        self,
        source: Source,
        scope: Scope,
        hooks: Callable[[], ast.expr],
        storage: Callable[[str], Storage],
        class_name: str = "",
    ) -> None:
        self.sites: list[Site] = []
        self._source = source
        self._scope = scope
        self._hooks = hooks
        self._storage = storage
        self._class_name = class_name
        self._frames = 0
        self._arguments: set[ast.expr] = set()
        self._comprehension_names: frozenset[str] = frozenset()

    def site(self, kind: Kind, node: ast.AST, **fields: Any) -> Site:
        site = new_site(kind, self._source.span(node), self._scope, self._frames)
        for name, value in fields.items():
            setattr(site, name, value)
        self.sites.append(site)
        return site

    def hook(self, name: str, site: Site, at: ast.AST, *args: ast.expr) -> ast.expr:
        function = ast.Attribute(self._hooks(), name, ast.Load())
        call = ast.Call(function, [ast.Constant(site.id)], [])
        ast.fix_missing_locations(ast.copy_location(call, at))
        call.args += args
        return call

    def variable(self, kind: Kind, name: str, at: ast.AST) -> tuple[Site, list[ast.expr]]:
        """A site for a variable, and the extra argument that tells a closure's cell."""
        stored = syntax.mangled(name, self._class_name)
        site = self.site(kind, at, name=stored, storage=self._storage(stored))
        if site.storage != "cell":
            return site, []
        return site, [syntax.getter(ast.Name(name, ast.Load()), at)]

    def is_plain(self, loop: Site, at: ast.AST) -> ast.expr:
        """Whether the loop is running without hooks, which takes no call to find out."""
        plain = ast.Attribute(self._hooks(), "plain", ast.Load())
        test = ast.Compare(plain, [ast.Eq()], [ast.Constant(loop.id)])
        return ast.fix_missing_locations(ast.copy_location(test, at))

    def survey(self, loop: Site, names: list[str], at: ast.AST) -> ast.expr:
        """Tell the site the variables that it names. Returns a closure over their cells."""
        loop.operands = tuple(self.variable(Kind.NAME, name, at)[0] for name in names)
        pairs = zip(names, loop.operands, strict=True)
        cells: list[ast.expr] = [ast.Name(n, ast.Load()) for n, s in pairs if s.storage == "cell"]
        if not cells:
            return ast.copy_location(ast.Constant(None), at)
        return syntax.getter(ast.Tuple(cells, ast.Load()), at)

    def use(self, node: ast.expr, use: Use) -> ast.expr:
        return self.expression(node, use)[0]

    def expression(self, node: ast.expr, use: Use, *, force: bool = False) -> Rewritten:
        """With `force`, even a constant gets a hook."""
        if isinstance(node, ast.Starred):
            spread, site = self.expression(node.value, Use.SPREAD, force=True)
            return changed(node, value=spread), site
        value = syntax.constant_value(node)
        if value is not NOT_CONSTANT and not force:
            return node, self.site(Kind.CONSTANT, node, constant=Operand(value))
        extra: list[ast.expr] = []
        if value is not NOT_CONSTANT:
            inner, site = node, self.site(Kind.VALUE, node)
        elif isinstance(node, ast.Name) and node.id not in self._comprehension_names:
            inner, (site, extra) = node, self.variable(Kind.NAME, node.id, node)
        elif isinstance(node, ast.NamedExpr):
            site, extra = self.variable(Kind.BIND, node.target.id, node)
            assigned, operand = self.expression(node.value, Use.KEEP)
            inner, site.operands = changed(node, value=assigned), (operand,)
        else:
            inner, site = getattr(self, f"_{type(node).__name__.lower()}", self._other)(node)
        site.use = use
        return self.hook("see", site, node, inner, *extra), site

    def test(self, node: ast.expr, slot: Site | None = None) -> ast.expr:
        """A condition. Its parts are hooked one by one, or Python would test one of them twice."""
        if isinstance(node, ast.BoolOp):
            return changed(node, values=[self.test(value, slot) for value in node.values])
        if slot is None and isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
            return changed(node, operand=self.test(node.operand))
        if slot is None and isinstance(node, ast.Compare) and len(node.ops) > 1:
            return self._chain(node)
        rewritten, site = self.expression(node, Use.TEST)
        site.slot = slot
        return rewritten

    def operation(
        self, site: Site, nodes: Sequence[ast.expr], *, hooks_last: bool = False
    ) -> list[ast.expr]:
        """Rewrite an operation's operands. The last one that has a hook announces the operation."""
        all_constant = all(syntax.constant_value(node) is not NOT_CONSTANT for node in nodes)
        forced = len(nodes) - 1 if hooks_last else 0 if all_constant else None
        pairs = [self.expression(n, Use.KEEP, force=i == forced) for i, n in enumerate(nodes)]
        self._link(site, [*site.operands, *(operand for _, operand in pairs)])
        return [rewritten for rewritten, _ in pairs]

    def _link(self, site: Site, operands: list[Site]) -> None:
        site.operands = tuple(operands)
        hooked = [operand for operand in operands if operand.kind is not Kind.CONSTANT]
        for operand in hooked:
            operand.parent, operand.begins = site, None
        if hooked and site.kind not in (Kind.DISPLAY, Kind.TARGET):
            hooked[-1].begins = site

    def _operator(
        self, node: ast.expr, name: str, *operands: ast.expr
    ) -> tuple[list[ast.expr], Site]:
        site = self.site(Kind.OPERATOR, node, name=name)
        return self.operation(site, operands), site

    def _binop(self, node: ast.BinOp) -> Rewritten:
        (left, right), site = self._operator(
            node, OPERATOR_NAMES[type(node.op)], node.left, node.right
        )
        return changed(node, left=left, right=right), site

    def _unaryop(self, node: ast.UnaryOp) -> Rewritten:
        if isinstance(node.op, ast.Not):
            return self.test(node), self.site(Kind.VALUE, node)
        (operand,), site = self._operator(node, OPERATOR_NAMES[type(node.op)], node.operand)
        return changed(node, operand=operand), site

    def _subscript(self, node: ast.Subscript) -> Rewritten:
        (value, index), site = self._operator(node, "getitem", node.value, node.slice)
        return changed(node, value=value, slice=index), site

    def _compare(self, node: ast.Compare) -> Rewritten:
        name = OPERATOR_NAMES.get(type(node.ops[0]))
        if len(node.ops) > 1 or name is None:
            return self._chain(node), self.site(Kind.VALUE, node)
        (left, right), site = self._operator(node, name, node.left, node.comparators[0])
        return changed(node, left=left, comparators=[right]), site

    def _chain(self, node: ast.Compare) -> ast.expr:
        """`a < b < c` and `a is b`: Python tests each link out of the hooks' sight."""
        parts = [node.left, *node.comparators]
        names = [OPERATOR_NAMES.get(type(op)) for op in node.ops]
        if not any(names):
            rewritten = [self.use(part, Use.IDENTITY) for part in parts]
        else:
            pairs = [self.expression(part, Use.CHAIN, force=True) for part in parts]
            for name, (_, left), (_, right) in zip(names, pairs, pairs[1:], strict=False):
                right.parent = self.site(
                    Kind.OPERATOR, node, name=name or "is", operands=(left, right)
                )
            for _, site in pairs[:-1]:
                site.slot = site
            rewritten = [part for part, _ in pairs]
        return changed(node, left=rewritten[0], comparators=rewritten[1:])

    def _attribute(self, node: ast.Attribute) -> Rewritten:
        site = self.site(Kind.ATTRIBUTE, node, name=syntax.mangled(node.attr, self._class_name))
        (value,) = self.operation(site, [node.value])
        return changed(node, value=value), site

    def _call(self, node: ast.Call) -> Rewritten:
        name = syntax.resized_name(node) if _LOCALS_ARE_BORROWED else None
        return self._ordinary_call(node) if name is None else self._resize(node, name)

    def _resize(self, node: ast.Call, name: ast.Name) -> Rewritten:
        """NumPy resizes only an array that has one reference, and a hook hands back a second."""
        site = self.site(Kind.CHOICE, node)
        *first, last = (self.use(argument, Use.STEER) for argument in node.args)
        native = changed(node, args=[*first, self.hook("release", site, node, name, last)])
        call, inner = self._ordinary_call(node)
        inner.use, inner.slot = Use.KEEP, site
        test = self.hook("is_ndarray", site, node, name)
        choice = ast.IfExp(test, native, self.hook("see", inner, node, call))
        return ast.copy_location(choice, node), site

    def _ordinary_call(self, node: ast.Call) -> Rewritten:
        function, callee = self.expression(node.func, Use.KEEP, force=True)
        self._arguments.update(node.args)
        keywords = tuple(keyword.arg for keyword in node.keywords)
        site = self.site(Kind.CALL, node, operands=(callee,), keywords=keywords)
        site.name = callee.span.one_line(40)
        site.spreads = None in keywords or any(isinstance(a, ast.Starred) for a in node.args)
        values = [keyword.value for keyword in node.keywords]
        pairs = [self.expression(part, Use.ARGUMENT) for part in (*node.args, *values)]
        self._link(site, [callee, *(operand for _, operand in pairs)])
        rewritten = [part for part, _ in pairs]
        named = zip(node.keywords, rewritten[len(node.args) :], strict=True)
        return changed(
            node,
            func=function,
            args=rewritten[: len(node.args)],
            keywords=[changed(keyword, value=value) for keyword, value in named],
        ), site

    def _joinedstr(self, node: ast.JoinedStr) -> Rewritten:
        site = self.site(Kind.FORMAT, node, name="format")
        operands: list[Site] = []

        def fields(text: ast.JoinedStr) -> ast.JoinedStr:
            parts = list(text.values)
            for position, part in enumerate(parts):
                if isinstance(part, ast.FormattedValue):
                    value, operand = self.expression(part.value, Use.KEEP, force=True)
                    operands.append(operand)
                    spec = part.format_spec
                    spec = fields(spec) if isinstance(spec, ast.JoinedStr) else spec
                    parts[position] = changed(part, value=value, format_spec=spec)
            return changed(text, values=parts)

        rewritten = fields(node)
        self._link(site, operands)
        return rewritten, site if operands else self.site(Kind.VALUE, node)

    def _tuple(self, node: ast.Tuple | ast.List) -> Rewritten:
        site = self.site(Kind.DISPLAY, node)
        site.spreads = any(isinstance(part, ast.Starred) for part in node.elts)
        pairs = [self.expression(part, Use.KEEP) for part in node.elts]
        self._link(site, [operand for _, operand in pairs])
        return changed(node, elts=[part for part, _ in pairs]), site

    _list = _tuple

    def _slice(self, node: ast.Slice) -> Rewritten:
        site = self.site(Kind.DISPLAY, node)
        empty = ast.copy_location(ast.Constant(None), node)
        parts = [part or empty for part in (node.lower, node.upper, node.step)]
        lower, upper, step = self.operation(site, parts)
        return changed(node, lower=lower, upper=upper, step=step), site

    def _dict(self, node: ast.Dict) -> Rewritten:
        names = [syntax.constant_value(key) if key else NOT_CONSTANT for key in node.keys]
        if NOT_CONSTANT in names or len(set(map(repr, names))) < len(names) or not names:
            keys = [key and self.use(key, Use.STEER) for key in node.keys]
            values = [self.use(value, Use.ESCAPE) for value in node.values]
            return changed(node, keys=keys, values=values), self.site(Kind.VALUE, node)
        site = self.site(Kind.DISPLAY, node)
        return changed(node, values=self.operation(site, node.values)), site

    def _set(self, node: ast.Set) -> Rewritten:
        elements = [
            changed(part, value=self.use(part.value, Use.STEER))
            if isinstance(part, ast.Starred)
            else self.use(part, Use.STEER)
            for part in node.elts
        ]
        return changed(node, elts=elements), self.site(Kind.VALUE, node)

    def _boolop(self, node: ast.BoolOp) -> Rewritten:
        site = self.site(Kind.CHOICE, node)
        tested = [self.test(value, site) for value in node.values[:-1]]
        return changed(node, values=[*tested, self._choice(node.values[-1], site)]), site

    def _ifexp(self, node: ast.IfExp) -> Rewritten:
        site = self.site(Kind.CHOICE, node)
        body, orelse = self._choice(node.body, site), self._choice(node.orelse, site)
        return changed(node, test=self.test(node.test), body=body, orelse=orelse), site

    def _choice(self, node: ast.expr, choice: Site) -> ast.expr:
        rewritten, site = self.expression(node, Use.KEEP, force=True)
        site.slot = choice
        return rewritten

    def _lambda(self, node: ast.Lambda) -> Rewritten:
        return changed(node, args=self.defaults(node.args)), self.site(Kind.VALUE, node)

    def defaults(self, arguments: ast.arguments) -> ast.arguments:
        return changed(
            arguments,
            defaults=[self.use(value, Use.ESCAPE) for value in arguments.defaults],
            kw_defaults=[v and self.use(v, Use.ESCAPE) for v in arguments.kw_defaults],
        )

    def _yield(self, node: ast.Yield) -> Rewritten:
        value = node.value and self.use(node.value, Use.YIELD)
        return changed(node, value=value), self.site(Kind.VALUE, node)

    def _yieldfrom(self, node: ast.YieldFrom) -> Rewritten:
        return changed(node, value=self.use(node.value, Use.ITERATE)), self.site(Kind.VALUE, node)

    def _await(self, node: ast.Await) -> Rewritten:
        return changed(node, value=self.use(node.value, Use.ESCAPE)), self.site(Kind.VALUE, node)

    def _templatestr(self, node: Any) -> Rewritten:
        parts = [
            part
            if isinstance(part, ast.Constant)
            else changed(part, value=self.use(part.value, Use.STEER))
            for part in node.values
        ]
        return changed(node, values=parts), self.site(Kind.VALUE, node)

    def _other(self, node: ast.expr) -> Rewritten:
        """A comprehension's own variable, or syntax that is newer than this module."""
        return node, self.site(Kind.VALUE, node)

    def iterable(self, node: ast.expr, target: ast.expr, *, is_async: bool) -> Rewritten:
        rewritten, site = self.expression(node, Use.ESCAPE if is_async else Use.ITERATE, force=True)
        site.pattern = syntax.pattern_of(target)
        return rewritten, site

    def _listcomp(
        self, node: ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
    ) -> Rewritten:
        first = node.generators[0]
        is_lazy = isinstance(node, ast.GeneratorExp)
        # A generator that is kept for later would read its variables after the survey.
        is_nested = bool(self._comprehension_names) or (is_lazy and node not in self._arguments)
        names = None if is_nested else syntax.names_in_plain_comprehension(node)
        iterable, opener = self.iterable(first.iter, first.target, is_async=bool(first.is_async))
        site = self.site(Kind.VALUE if is_lazy else Kind.COMPREHENSION, node)
        if not is_lazy:
            site.name = f"for {ast.unparse(first.target)} in {ast.unparse(first.iter)}"
            opener.opens = site
        outer = self._scope, self._frames, self._comprehension_names
        targets = syntax.bound_names(generator.target for generator in node.generators)
        self._comprehension_names |= set(targets)
        if is_lazy:
            self._scope, self._frames = Scope("suspending"), 0
        else:
            self._frames += _COMPREHENSIONS_HAVE_FRAMES
        generators = [
            changed(
                g,
                iter=iterable
                if g is first
                else self.iterable(g.iter, g.target, is_async=bool(g.is_async))[0],
                ifs=[self.test(condition) for condition in g.ifs],
            )
            for g in node.generators
        ]
        rewritten = changed(node, generators=generators, **self._elements(node, site))
        self._scope, self._frames, self._comprehension_names = outer
        if names is None:
            return rewritten, site
        return self._with_plain_twin(node, rewritten, opener, names), site

    def _with_plain_twin(self, node: Any, hooked: Any, opener: Site, names: list[str]) -> ast.expr:
        """`plain if hold(iterable) else hooked`, where both iterate over what was held."""
        site, first = self.site(Kind.LOOP, node), hooked.generators[0]
        opener.slot = site
        held = self.hook("held", site, first.iter)
        hold = self.hook("hold", site, node, first.iter, self.survey(site, names, node))
        plain, hooked = (
            changed(twin, generators=[changed(twin.generators[0], iter=held), *twin.generators[1:]])
            for twin in (node, hooked)
        )
        return ast.copy_location(ast.IfExp(hold, plain, hooked), node)

    _setcomp = _dictcomp = _generatorexp = _listcomp

    def _elements(self, node: Any, loop: Site) -> dict[str, ast.expr]:
        if isinstance(node, ast.GeneratorExp):
            return {"elt": self.use(node.elt, Use.YIELD)}
        is_dict = isinstance(node, ast.DictComp)
        if is_dict and node.value is None:
            # `{**d for d in ...}`, from Python 3.15 on.
            key, element = self.expression(node.key, Use.STEER, force=True)
            element.ends_iteration = loop
            return {"key": key}
        fields = {"key": self.use(node.key, Use.STEER)} if is_dict else {}
        name = "value" if is_dict else "elt"
        use = Use.STEER if isinstance(node, ast.SetComp) else Use.ESCAPE
        fields[name], element = self.expression(getattr(node, name), use, force=True)
        element.ends_iteration = loop
        return fields
