"""Add hooks to the statements of a cell or of one function. Nested functions are left alone."""

from __future__ import annotations

import ast
import types
from typing import Any

from inspector.capture.rewrite import syntax
from inspector.capture.rewrite.expressions import ExpressionRewriter
from inspector.capture.rewrite.sites import (
    HOOKS_CONSTANT,
    HOOKS_NAME,
    Kind,
    Scope,
    Site,
    Storage,
    Use,
)
from inspector.capture.rewrite.syntax import OPERATOR_NAMES, Source, changed


def rewrite_cell(
    module: ast.Module, source: Source, last: Use = Use.RESULT
) -> tuple[ast.Module, list[Site]]:
    """The last statement stays an expression if it was one, so that it is displayed."""
    rewriter = _Rewriter(
        source, Scope("cell"), lambda: ast.Name(HOOKS_NAME, ast.Load()), lambda _: "global"
    )
    body: list[ast.stmt] = []
    for node in module.body:
        if isinstance(node, ast.Expr) and node is module.body[-1]:
            body.append(changed(node, value=rewriter.use(node.value, last)))
        elif isinstance(node, ast.ImportFrom) and node.module == "__future__":
            body.append(node)
        elif len(statements := rewriter.statement(node)) == 1:
            body += statements
        else:
            # IPython compiles each top-level statement apart, and displays a last expression.
            always = ast.copy_location(ast.Constant(True), node)
            body.append(ast.copy_location(ast.If(always, statements, []), node))
    return changed(module, body=body), rewriter.sites


def rewrite_function(
    node: syntax.Function, code: types.CodeType, source: Source, class_name: str
) -> tuple[syntax.Function, list[Site]]:
    local = {syntax.mangled(name, class_name) for name in syntax.local_names(node)}

    def storage(name: str) -> Storage:
        if name in code.co_freevars or (name in code.co_cellvars and name in local):
            return "cell"
        return "local" if name in local else "global"

    kind: Any = "suspending" if code.co_flags & syntax.SUSPENDS else "function"
    is_the_class = class_name and code.co_name in ("__call__", "__init__")
    scope = Scope(kind, class_name if is_the_class else code.co_name.strip("<>"))
    rewriter = _Rewriter(source, scope, lambda: ast.Constant(HOOKS_CONSTANT), storage, class_name)
    return rewriter.function(node), rewriter.sites


class _Rewriter(ExpressionRewriter):
    _loop: Site | None = None

    def function(self, node: syntax.Function) -> syntax.Function:
        """`enter` answers true only where a transform's recorded body stands in for the code."""
        site = self.site(Kind.FUNCTION, node, name=getattr(node, "name", "lambda"))
        site.span = self._source.span(node, node if isinstance(node, ast.Lambda) else node.body[0])
        values: list[ast.expr] = []
        parameters = []
        for name in syntax.parameter_names(node):
            parameter, getter = self.variable(Kind.BIND, name, node)
            parameters.append(parameter)
            values += getter or [_load(name, node)]
        site.operands = tuple(parameters)
        enter = self.hook("enter", site, node, *values)
        stand_in = self.hook("stand_in", site, node)
        if isinstance(node, ast.Lambda):
            body = self.hook("leave", site, node, self.use(node.body, Use.RETURN))
            return changed(node, body=ast.copy_location(ast.IfExp(enter, stand_in, body), node))
        docstring = node.body[:1] if ast.get_docstring(node) is not None else []
        leave = _statement(self.hook("leave", site, node, _located(ast.Constant(None), node)))
        block = self.block(node.body[len(docstring) :]) or [_located(ast.Pass(), node)]
        if self._scope.kind == "suspending":
            start = _statement(enter)
        else:
            start = _located(ast.If(enter, [_located(ast.Return(stand_in), node)], []), node)
        return changed(node, body=[*docstring, start, _finally(block, leave, node)])

    def block(self, nodes: list[ast.stmt]) -> list[ast.stmt]:
        return [statement for node in nodes for statement in self.statement(node)]

    def statement(self, node: ast.stmt) -> list[ast.stmt]:
        method = getattr(self, f"_{type(node).__name__.lower()}_statement", None)
        return list(method(node)) if method else [node, *self._unbind([node], node)]

    def _mark(self, kind: Kind, at: ast.AST, value: Any = None) -> ast.stmt:
        return _statement(self.hook("mark", self.site(kind, at, value=value), at))

    def _bind(self, targets: list[ast.expr]) -> list[ast.stmt]:
        statements = []
        for name in syntax.bound_names(targets):
            site, getter = self.variable(Kind.BIND, name, targets[0])
            hook = self.hook("see", site, targets[0], _load(name, targets[0]), *getter)
            statements.append(_silently(hook))
        return statements

    def _unbind(self, nodes: list[Any], at: ast.AST) -> list[ast.stmt]:
        pairs = [self.variable(Kind.UNBIND, name, at) for name in syntax.bound_names(nodes)]
        return [_statement(self.hook("mark", site, at, *getter)) for site, getter in pairs]

    def _target(self, node: ast.expr, statement: ast.stmt, operator: str = "") -> ast.expr:
        """Stores into containers and objects go through a proxy, which sees the stored value."""
        if isinstance(node, (ast.Tuple, ast.List)):
            return changed(node, elts=[self._target(part, statement) for part in node.elts])
        if isinstance(node, ast.Starred):
            return changed(node, value=self._target(node.value, statement))
        if not isinstance(node, (ast.Subscript, ast.Attribute)):
            return node
        is_simple = isinstance(statement, (ast.Assign, ast.AugAssign, ast.AnnAssign))
        site = self.site(Kind.TARGET, statement if is_simple else node, name=operator)
        base, owner = self.expression(node.value, Use.KEEP, force=True)
        site.operands, site.value = (owner,), self._source.span(node)
        proxy = self.hook("target", site, node.value, base)
        if isinstance(node, ast.Attribute):
            return changed(node, value=proxy)
        index, key = self.expression(node.slice, Use.KEEP)
        site.operands += (key,)
        return changed(node, value=proxy, slice=index)

    def _expr_statement(self, node: ast.Expr) -> list[ast.stmt]:
        return [changed(node, value=self.use(node.value, Use.DROP))]

    def _assigned(
        self, value: ast.expr, targets: list[ast.expr]
    ) -> tuple[ast.expr, list[ast.stmt]]:
        """The value with its hook, and the statements that report the bound names."""
        rewritten, site = self.expression(value, Use.ASSIGN, force=True)
        site.patterns = [syntax.pattern_of(target) for target in targets]
        return rewritten, self._bind_at(site, targets)

    def _bind_at(self, site: Site, targets: list[ast.expr]) -> list[ast.stmt]:
        """A lone variable needs no hook of its own: the one that sees its value binds it."""
        if len(targets) == 1 and isinstance(targets[0], ast.Name):
            variable, getter = self.variable(Kind.BIND, targets[0].id, targets[0])
            if not getter:
                site.binds = variable
                return []
        return self._bind(targets)

    def _assign_statement(self, node: ast.Assign) -> list[ast.stmt]:
        value, bindings = self._assigned(node.value, node.targets)
        targets = [self._target(target, node) for target in node.targets]
        return [changed(node, value=value, targets=targets), *bindings]

    def _annassign_statement(self, node: ast.AnnAssign) -> list[ast.stmt]:
        if node.value is None:
            return [node]
        value, bindings = self._assigned(node.value, [node.target])
        return [changed(node, value=value, target=self._target(node.target, node)), *bindings]

    def _augassign_statement(self, node: ast.AugAssign) -> list[ast.stmt]:
        name = "i" + OPERATOR_NAMES[type(node.op)]
        if not isinstance(node.target, ast.Name):
            value, _ = self.expression(node.value, Use.ASSIGN, force=True)
            return [changed(node, target=self._target(node.target, node, name), value=value)]
        site = self.site(Kind.OPERATOR, node, name=name, use=Use.ASSIGN, patterns=[node.target.id])
        variable = _load(node.target.id, node.target)
        old, value = self.operation(site, [variable, node.value], hooks_last=True)
        new = _silently(self.hook("see", site, node, variable))
        return [
            _silently(old),
            changed(node, value=value),
            new,
            *self._bind_at(site, [node.target]),
        ]

    def _delete_statement(self, node: ast.Delete) -> list[ast.stmt]:
        targets = [self._target(target, node) for target in node.targets]
        return [changed(node, targets=targets), *self._unbind(node.targets, node)]

    def _return_statement(self, node: ast.Return) -> list[ast.stmt]:
        return [changed(node, value=node.value and self.use(node.value, Use.RETURN))]

    def _raise_statement(self, node: ast.Raise) -> list[ast.stmt]:
        return [changed(node, exc=node.exc and self.use(node.exc, Use.ESCAPE))]

    def _assert_statement(self, node: ast.Assert) -> list[ast.stmt]:
        message = node.msg and self.use(node.msg, Use.ESCAPE)
        return [changed(node, test=self.test(node.test), msg=message)]

    def _if_statement(self, node: ast.If) -> list[ast.stmt]:
        body, orelse = self.block(node.body), self.block(node.orelse)
        return [changed(node, test=self.test(node.test), body=body, orelse=orelse)]

    def _for_statement(self, node: ast.For | ast.AsyncFor) -> list[ast.stmt]:
        is_async = isinstance(node, ast.AsyncFor)
        iterable, opener = self.iterable(node.iter, node.target, is_async=is_async)
        opener.opens = self._loop_site(node, node.iter)
        opener.value = "binds"
        node_with_hooks = changed(node, iter=iterable, target=self._target(node.target, node))
        can_ask = syntax.names_in_plain_loop(node) is not None
        targets = [node.target]
        bindings = self._bind_at(opener.opens, targets) if can_ask else self._bind(targets)
        return self._loop_statements(node, node_with_hooks, opener.opens, bindings)

    _asyncfor_statement = _for_statement

    def _while_statement(self, node: ast.While) -> list[ast.stmt]:
        loop = self._loop_site(node, node.test)
        begin = _statement(self.hook("mark", loop, node))
        test = ast.IfExp(self.is_plain(loop, node.test), node.test, self.test(node.test))
        node_with_hooks = changed(node, test=_located(test, node.test))
        return [begin, *self._loop_statements(node, node_with_hooks, loop, [])]

    def _loop_site(self, node: ast.stmt, header_end: ast.expr) -> Site:
        site = self.site(Kind.LOOP, header_end)
        site.span = self._source.span(node, header_end)
        site.name = site.span.one_line(60)
        return site

    def _loop_statements(
        self, original: Any, node: Any, loop: Site, bindings: list[ast.stmt]
    ) -> list[ast.stmt]:
        outer, self._loop = self._loop, loop
        body = self.block(node.body)
        self._loop = outer
        at = node.iter if hasattr(node, "iter") else node.test
        body = [*bindings, *body, self._mark(Kind.NEXT, at, loop)]
        if (names := syntax.names_in_plain_loop(original)) is None:
            body.insert(0, self._mark(Kind.ITERATION, at, loop))
        else:
            item = [_load(original.target.id, at)] if loop.binds else []
            ask = self.hook("ask", loop, at, self.survey(loop, names, at), *item)
            is_bypassed = _located(ast.BoolOp(ast.Or(), [self.is_plain(loop, at), ask]), at)
            body = [_located(ast.If(is_bypassed, original.body, body), at)]
        orelse = node.orelse and [self._mark(Kind.LOOP_END, at, loop), *self.block(node.orelse)]
        return [changed(node, body=body, orelse=orelse), self._mark(Kind.LOOP_END, at, loop)]

    def _continue_statement(self, node: ast.Continue) -> list[ast.stmt]:
        return [self._mark(Kind.NEXT, node, self._loop), node]

    def _try_statement(self, node: ast.Try | ast.TryStar) -> list[ast.stmt]:
        def recovering(body: list[ast.stmt]) -> list[ast.stmt]:
            return (
                [self._mark(Kind.RECOVER, body[0], self._loop), *self.block(body)] if body else []
            )

        handlers = []
        for handler in node.handlers:
            recover, *body = recovering(handler.body)
            unbind = self._unbind([changed(handler, body=[], type=None)], handler)
            handlers.append(changed(handler, body=[recover, *unbind, *body]))
        return [
            changed(
                node,
                body=self.block(node.body),
                handlers=handlers,
                orelse=self.block(node.orelse),
                finalbody=recovering(node.finalbody),
            )
        ]

    _trystar_statement = _try_statement

    def _with_statement(self, node: ast.With | ast.AsyncWith) -> list[ast.stmt]:
        items, managers = [], []
        for item in node.items:
            manager, site = self.expression(item.context_expr, Use.MANAGER)
            target = item.optional_vars and self._target(item.optional_vars, node)
            items.append(changed(item, context_expr=manager, optional_vars=target))
            managers.append(site)
        targets = [item.optional_vars for item in node.items if item.optional_vars]
        at = node.items[0].context_expr
        end = self._mark(Kind.WITH_END, at, (managers, self._loop))
        body = _finally([*self._bind(targets), *self.block(node.body)], end, at)
        return [changed(node, items=items, body=[body])]

    _asyncwith_statement = _with_statement

    def _match_statement(self, node: ast.Match) -> list[ast.stmt]:
        cases = []
        for case in node.cases:
            unbind = self._unbind([case.pattern], case.pattern)
            guard = case.guard and self.test(case.guard)
            if guard is not None and unbind:
                # The captures are bound before the guard runs; each mark returns None.
                marks = [_is_none(statement.value) for statement in unbind]  # type: ignore[attr-defined]
                guard = _located(ast.BoolOp(ast.And(), [*marks, guard]), guard)
            cases.append(changed(case, guard=guard, body=[*unbind, *self.block(case.body)]))
        return [changed(node, subject=self.use(node.subject, Use.STEER), cases=cases)]

    def _functiondef_statement(
        self, node: ast.FunctionDef | ast.AsyncFunctionDef
    ) -> list[ast.stmt]:
        decorators = [self.use(decorator, Use.ESCAPE) for decorator in node.decorator_list]
        rewritten = changed(node, args=self.defaults(node.args), decorator_list=decorators)
        return [rewritten, *self._unbind([changed(node, decorator_list=[])], node)]

    _asyncfunctiondef_statement = _functiondef_statement

    def _classdef_statement(self, node: ast.ClassDef) -> list[ast.stmt]:
        """A class body has no hooks, so whatever it names counts as read by Python."""
        read = {n.id for n in syntax.own_nodes(node.body) if isinstance(n, ast.Name)}
        pairs = [self.variable(Kind.CLASS, name, node) for name in sorted(read)]
        marks = [_statement(self.hook("mark", site, node, *getter)) for site, getter in pairs]
        return [*marks, node, *self._unbind([node], node)]


def _located(node: Any, at: ast.AST) -> Any:
    return ast.copy_location(node, at)


def _statement(call: ast.expr) -> ast.stmt:
    return ast.copy_location(ast.Expr(call), call)


def _silently(call: ast.expr) -> ast.stmt:
    """Evaluate without an expression statement: IPython can be set to display all of those."""
    return ast.copy_location(ast.If(_is_none(call), [_located(ast.Pass(), call)], []), call)


def _load(name: str, at: ast.AST) -> ast.expr:
    return ast.copy_location(ast.Name(name, ast.Load()), at)


def _is_none(node: ast.expr) -> ast.expr:
    return ast.copy_location(
        ast.Compare(node, [ast.Is()], [_located(ast.Constant(None), node)]), node
    )


def _finally(body: list[ast.stmt], last: ast.stmt, at: ast.AST) -> ast.stmt:
    return ast.copy_location(ast.Try(body, [], [], [last]), at)
