"""The few hooks that a library's function gets.

Such code passes arrays by identity and treats Python numbers as constants, so only calls and
operators need watching. `f(a)` becomes `call(1, f)(a)`, and mostly gets `f` itself back.
"""

from __future__ import annotations

import ast
import copy
import types
from typing import Any

from inspector.capture.rewrite import syntax
from inspector.capture.rewrite.sites import HOOKS_CONSTANT, Kind, Scope, Site, new_site
from inspector.capture.rewrite.syntax import COMPUTED_ATTRIBUTES, OPERATOR_NAMES, Source
from inspector.frameworks import layers

_INERT_BUILTINS = frozenset(
    [
        "isinstance",
        "issubclass",
        "len",
        "type",
        "id",
        "hasattr",
        "callable",
        "super",
        "vars",
        "locals",
        "globals",
        "str",
        "repr",
    ]
)
_ITERATING_BUILTINS = frozenset(["tuple", "list", "zip", "enumerate", "iter", "next", "reversed"])
_NEVER_ARRAYS = (ast.JoinedStr, ast.Tuple, ast.List, ast.Dict, ast.Set, ast.ListComp)


def rewrite_library_function(
    namespace: dict[str, Any],
    node: syntax.Function,
    code: types.CodeType,
    source: Source,
    class_name: str,
) -> tuple[syntax.Function, list[Site]]:
    suspends = bool(code.co_flags & syntax.SUSPENDS)
    is_layer = not suspends and layers.is_layer_method(namespace.get(class_name), code)
    shadowed = {*namespace, *code.co_varnames, *code.co_freevars, *code.co_cellvars}
    scope = Scope("layer" if is_layer else "library", code.co_name.strip("<>"))
    rewriter = _Rewriter(source, scope, shadowed)
    return rewriter.function(copy.deepcopy(node), suspends=suspends), rewriter.sites


class _Rewriter(ast.NodeTransformer):
    def __init__(self, source: Source, scope: Scope, shadowed: set[str]) -> None:
        self.sites: list[Site] = []
        self._source = source
        self._scope = scope
        self._shadowed = shadowed

    def function(self, node: syntax.Function, *, suspends: bool) -> syntax.Function:
        site = self._site(Kind.FUNCTION, node)
        names = syntax.parameter_names(node)
        site.operands = tuple(self._site(Kind.BIND, node, name) for name in names)
        enter = self._hook("enter", site, node, *(ast.Name(name, ast.Load()) for name in names))
        stand_in = self._hook("stand_in", site, node)
        if isinstance(node, ast.Lambda):
            result = self._hook("returns", site, node, self.visit(node.body))
            node.body = ast.IfExp(enter, stand_in, self._hook("leave", site, node, result))
            return ast.fix_missing_locations(node)
        self._function = None if suspends else site
        count = int(ast.get_docstring(node) is not None)
        block = self.generic_visit(ast.Module(node.body[count:] or [ast.Pass()], []))
        assert isinstance(block, ast.Module)
        if suspends:
            body = [ast.Expr(self._hook("meet", site, node, ast.Constant(None))), *block.body]
        else:
            leave = ast.Expr(self._hook("leave", site, node, ast.Constant(None)))
            body = [ast.If(enter, [ast.Return(stand_in)], []), ast.Try(block.body, [], [], [leave])]
        node.body[count:] = body
        return ast.fix_missing_locations(node)

    def _site(self, kind: Kind, node: ast.AST, name: str = "") -> Site:
        site = new_site(kind, self._source.span(node), self._scope, 0)
        site.name = name
        self.sites.append(site)
        return site

    def _hook(self, name: str, site: Site, at: ast.AST, *args: ast.expr) -> ast.expr:
        function = ast.Attribute(ast.Constant(HOOKS_CONSTANT), name, ast.Load())
        return ast.copy_location(ast.Call(function, [ast.Constant(site.id), *args], []), at)

    def _passing(self, hook: str, node: ast.expr) -> ast.expr:
        """Pass the value of a node that has been visited through a hook."""
        if isinstance(node, (ast.Constant, ast.Starred, ast.GeneratorExp, *_NEVER_ARRAYS)):
            return node
        return self._hook(hook, self._site(Kind.VALUE, node), node, node)

    def _test(self, node: ast.expr) -> ast.expr:
        if isinstance(node, ast.BoolOp):
            node.values = [self._test(value) for value in node.values]
            return node
        is_bool = isinstance(node, (ast.Compare, ast.UnaryOp)) or (
            isinstance(node, ast.Call) and self._builtin(node) in _INERT_BUILTINS
        )
        return node if is_bool else self._passing("test", node)

    def _builtin(self, call: ast.Call) -> str | None:
        is_builtin = isinstance(call.func, ast.Name) and call.func.id not in self._shadowed
        return call.func.id if is_builtin and isinstance(call.func, ast.Name) else None

    def _operator(self, node: ast.expr | ast.stmt, name: str, *operands: ast.expr) -> ast.expr:
        return self._hook("operate", self._site(Kind.OPERATOR, node, name), node, *operands)

    def visit_Call(self, node: ast.Call) -> ast.expr:
        builtin, text = self._builtin(node), ast.unparse(node.func)
        self.generic_visit(node)
        if builtin in _ITERATING_BUILTINS:
            node.args = [self._passing("rows", argument) for argument in node.args]
        # Only a wrapper around an array forwards to its computed attributes.
        is_lookup = builtin == "getattr" and self._scope.name != "__getattr__"
        if is_lookup or builtin in _INERT_BUILTINS or builtin in _ITERATING_BUILTINS:
            return node
        site = self._site(Kind.CALL, node, text)
        node.func = self._hook("call", site, node.func, node.func)
        if self._scope.kind != "layer":
            return node
        # In a layer's own method, all that a call does becomes one statement.
        last = (node.keywords or node.args or [None])[-1]
        if isinstance(last, (ast.keyword, ast.Starred)):
            last.value = self._hook("begin", site, node, last.value)
        elif last is not None:
            node.args[-1] = self._hook("begin", site, node, last)
        else:
            node.func = self._hook("begin", site, node, node.func)
        return self._hook("end", site, node, node)

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        if _is_never_array(node.left) or _is_never_array(node.right):
            return node
        return self._operator(node, OPERATOR_NAMES[type(node.op)], node.left, node.right)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        self.generic_visit(node)
        if isinstance(node.op, ast.Not):
            node.operand = self._test(node.operand)
        elif not isinstance(node.operand, ast.Constant):
            return self._operator(node, OPERATOR_NAMES[type(node.op)], node.operand)
        return node

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        self.generic_visit(node)
        name, parts = OPERATOR_NAMES.get(type(node.ops[0])), [node.left, *node.comparators]
        if name in (None, "in", "not in") or any(map(_is_never_array, parts)):
            return node
        if len(parts) == 2:
            return self._operator(node, str(name), *parts)
        node.left, *node.comparators = (self._passing("read", part) for part in parts)
        return node

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        self.generic_visit(node)
        node.values[:-1] = [self._test(value) for value in node.values[:-1]]
        return node

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        self.generic_visit(node)
        if not (isinstance(node.slice, ast.Constant) and type(node.slice.value) is str):
            node.value = self._hook("item", self._site(Kind.OPERATOR, node), node, node.value)
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        self.generic_visit(node)
        if node.attr not in COMPUTED_ATTRIBUTES or not isinstance(node.ctx, ast.Load):
            return node
        site = self._site(Kind.ATTRIBUTE, node, node.attr)
        return self._hook("operate", site, node, node.value)

    def visit_Starred(self, node: ast.Starred) -> ast.expr:
        self.generic_visit(node)
        if isinstance(node.ctx, ast.Load):
            node.value = self._passing("rows", node.value)
        return node

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.stmt:
        name, target, value = (
            f"i{OPERATOR_NAMES[type(node.op)]}",
            node.target,
            self.visit(node.value),
        )
        if isinstance(target, ast.Name):
            result = self._operator(node, name, ast.Name(target.id, ast.Load()), value)
            return ast.copy_location(ast.Assign([target], self._named(target, result)), node)
        self.generic_visit(target)
        target.value = self._hook("update", self._site(Kind.TARGET, node, name), node, target.value)
        node.value = value
        return node

    def visit_Assign(self, node: ast.Assign) -> ast.stmt:
        self.generic_visit(node)
        if any(isinstance(target, (ast.Tuple, ast.List)) for target in node.targets):
            node.value = self._passing("rows", node.value)
        node.value = self._named(node.targets[0], node.value)
        return node

    def _named(self, target: ast.expr, value: ast.expr) -> ast.expr:
        if self._scope.kind != "layer" or not isinstance(target, (ast.Name, ast.Tuple)):
            return value
        site = self._site(Kind.BIND, target)
        site.pattern = syntax.pattern_of(target)
        return self._hook("name", site, value, value)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.stmt:
        node.value = node.value and self.visit(node.value)
        return node

    def visit_Return(self, node: ast.Return) -> ast.stmt:
        self.generic_visit(node)
        if node.value is not None and self._function is not None:
            node.value = self._hook("returns", self._function, node.value, node.value)
        return node

    def _visit_branch(self, node: ast.If | ast.While | ast.IfExp | ast.Assert) -> ast.AST:
        self.generic_visit(node)
        node.test = self._test(node.test)
        return node

    visit_If = visit_While = visit_IfExp = visit_Assert = _visit_branch  # noqa: N815

    def _visit_loop(self, node: ast.For | ast.comprehension) -> ast.AST:
        self.generic_visit(node)
        node.iter = self._passing("rows", node.iter)
        if isinstance(node, ast.comprehension):
            node.ifs = [self._test(condition) for condition in node.ifs]
        return node

    visit_For = visit_comprehension = _visit_loop  # noqa: N815

    def visit_Lambda(self, node: ast.Lambda) -> ast.expr:
        """It may outlive the trace, so it gets its hooks by a swap, as any function does."""
        return self._passing("meet", node)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> list[ast.stmt]:
        node.decorator_list = [self._passing("meet", self.visit(d)) for d in node.decorator_list]
        function = ast.copy_location(ast.Name(node.name, ast.Load()), node)
        return [node, ast.copy_location(ast.Expr(self._passing("meet", function)), node)]

    def _leave_alone(self, node: ast.AST) -> ast.AST:
        return node

    visit_ClassDef = visit_AsyncFunctionDef = visit_MatchValue = _leave_alone  # noqa: N815


def _is_never_array(node: ast.expr) -> bool:
    is_text = isinstance(node, ast.Constant) and isinstance(
        node.value, (str, bytes, types.EllipsisType)
    )
    return is_text or isinstance(node, _NEVER_ARRAYS)
