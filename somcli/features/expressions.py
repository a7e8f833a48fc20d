"""Expressions over columns. Python parses them, and only Arrow's compute functions run."""

import ast
import math
import re
from collections.abc import Callable
from functools import partial, reduce
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from somcli.config.values import ConfigError
from somcli.errors import suggest
from somcli.features.dates import DATE, DATE_PARTS, comparable, date_part

NUMBER, TEXT, TRUTH = "a number", "text", "a condition"
_LONGEST = 4000  # characters

# A block's columns, by their place and whether they were read as text.
Inputs: TypeAlias = dict[Any, Any]


class Formula(NamedTuple):
    type: str
    reads: frozenset[tuple[int, bool]]
    evaluate: Callable[[Inputs], Any]


# Gives a column by its name, in the type that its use calls for, if any.
Resolve: TypeAlias = Callable[[str, str | None], Formula]


def _modulo(a: Any, b: Any) -> Any:
    return pc.subtract(a, pc.multiply(pc.floor(pc.divide(a, b)), b))


_OPERATORS: dict[type, Any] = {
    **{ast.Add: pc.add, ast.Sub: pc.subtract, ast.Mult: pc.multiply, ast.Div: pc.divide},
    **{ast.Pow: pc.power, ast.Mod: _modulo, ast.FloorDiv: lambda a, b: pc.floor(pc.divide(a, b))},
    **{ast.USub: pc.negate, ast.UAdd: lambda a: a, ast.And: pc.and_kleene, ast.Or: pc.or_kleene},
    **{ast.Eq: pc.equal, ast.NotEq: pc.not_equal, ast.Lt: pc.less, ast.LtE: pc.less_equal},
    **{ast.Gt: pc.greater, ast.GtE: pc.greater_equal},
}
_TRIGONOMETRY = ("sin", "cos", "tan", "sinh", "cosh", "tanh")
_OF_ONE = {
    **{
        name: getattr(pc, name)
        for name in ("abs", "sqrt", "exp", "expm1", "log10", "log2", "log1p", "floor", "ceil")
    },
    **{name: getattr(pc, name) for name in ("round", "sign", *_TRIGONOMETRY)},
    **{start + name: getattr(pc, f"a{name}") for name in _TRIGONOMETRY for start in ("a", "arc")},
    **{"log": pc.ln, "ln": pc.ln},
    "radians": partial(pc.multiply, math.pi / 180),
    "degrees": partial(pc.multiply, 180 / math.pi),
}
_OF_TWO = {
    **{"atan2": pc.atan2, "arctan2": pc.atan2, "pow": pc.power},
    "hypot": lambda a, b: pc.sqrt(pc.add(pc.multiply(a, a), pc.multiply(b, b))),
    "min": lambda a, b: pc.min_element_wise(_defined(a), _defined(b), skip_nulls=False),
    "max": lambda a, b: pc.max_element_wise(_defined(a), _defined(b), skip_nulls=False),
}


def constant(value: Any, kind: str) -> Formula:
    scalar = pa.scalar(value, {NUMBER: pa.float64(), TEXT: pa.string(), TRUTH: pa.bool_()}[kind])
    return Formula(kind, frozenset(), lambda inputs: scalar)


def compiled(expression: str, resolve: Resolve, key: str, wanted: str | None = None) -> Formula:
    """`key` is the config key or option that holds it."""
    quoted: dict[str, str] = {}

    def unquote(found: re.Match[str]) -> str:
        if found[1] is None:
            return found[0]
        quoted[stand_in := f"_quoted_{len(quoted)}_"] = found[1]
        return f" {stand_in} "

    try:
        if len(expression) > _LONGEST:
            raise SyntaxError(f"it is longer than {_LONGEST:,} characters")
        plain = re.sub(r"""`([^`]*)`|"[^"]*"|'[^']*'""", unquote, expression)
        tree = ast.parse(f"({plain}\n)", mode="eval").body
        return _Compiler(lambda name, kind: resolve(quoted.get(name, name), kind))(tree, wanted)
    except (SyntaxError, RecursionError, MemoryError, OverflowError) as error:
        raise ConfigError(
            key,
            f"cannot read {expression[:80]!r}: {getattr(error, 'msg', 'it is too large')}. "
            "A column whose name is not one word goes in `backquotes`.",
        ) from None


def _applied(kind: str, function: Callable[..., Any], *parts: Formula) -> Formula:
    reads = frozenset().union(*(part.reads for part in parts))
    return Formula(kind, reads, lambda inputs: function(*(p.evaluate(inputs) for p in parts)))


def _defined(values: Any) -> Any:
    """What has no value, such as log(-1), compares as a missing cell does."""
    return pc.if_else(pc.is_nan(values), None, values)


def _as_date(must_be_one: bool, cells: Any) -> Any:
    if must_be_one:
        date_part(cells, "year")
    return comparable(cells)


class _Compiler:
    def __init__(self, resolve: Resolve) -> None:
        self._resolve = resolve

    def __call__(self, node: ast.expr, wanted: str | None = None) -> Formula:
        found = self._formula(node, wanted)
        if (found.type, wanted) == (TRUTH, NUMBER):
            return _applied(NUMBER, lambda flags: flags.cast(pa.float64()), found)
        if (found.type, wanted) == (NUMBER, TRUTH):
            return _applied(TRUTH, lambda values: pc.not_equal(_defined(values), 0), found)
        if wanted not in (None, found.type):
            raise SyntaxError(f"{ast.unparse(node)} is {found.type}, where {wanted} is needed")
        return found

    def _formula(self, node: ast.expr, wanted: str | None) -> Formula:
        match node:
            case ast.Constant(bool() as flag):
                return constant(flag, TRUTH)
            case ast.Constant(int() | float() as number):
                if isinstance(number, int) and number > 2**53:
                    raise SyntaxError("so long a number is not exact; put an id in quotes")
                return constant(float(number), NUMBER)
            case ast.Constant(str() as words):
                return constant(words, TEXT)
            case ast.Name(name):
                return self._resolve(name, wanted)
            case ast.UnaryOp(ast.Not(), operand):
                return _applied(TRUTH, pc.invert, self(operand, TRUTH))
            case ast.UnaryOp(operator, operand) if type(operator) in _OPERATORS:
                return _applied(NUMBER, _OPERATORS[type(operator)], self(operand, NUMBER))
            case ast.BinOp(a, binary, b) if type(binary) in _OPERATORS:
                return _applied(NUMBER, _OPERATORS[type(binary)], self(a, NUMBER), self(b, NUMBER))
            case ast.BoolOp(joiner, parts):
                join = partial(_applied, TRUTH, _OPERATORS[type(joiner)])
                return reduce(join, (self(part, TRUTH) for part in parts))
            case ast.Compare(first, operators, rest):
                pairs = zip(operators, pairwise([first, *rest]), strict=True)
                tests = (self._comparison(operator, a, b) for operator, (a, b) in pairs)
                return reduce(partial(_applied, TRUTH, pc.and_kleene), tests)
            case ast.Call(ast.Name(name), arguments, []):
                return self._call(name, arguments)
        raise SyntaxError(f"an expression cannot hold {ast.unparse(node)[:40]}")

    def _comparison(self, operator: ast.cmpop, a: ast.expr, b: ast.expr) -> Formula:
        is_among = isinstance(operator, ast.In | ast.NotIn)
        if not (is_among or type(operator) in _OPERATORS):
            raise SyntaxError("compare with == or !=, or ask for missing(column)")
        others = b.elts if is_among and isinstance(b, ast.List | ast.Tuple | ast.Set) else [b]
        # A column is read as what it is compared with, so that `code == "007"` sees text.
        guide = next((side for side in (a, *others) if not isinstance(side, ast.Name)), None)
        left = self(a) if guide in (a, None) else None
        kind = TEXT if (left or self(guide or a)).type == TEXT else NUMBER
        sides = [left if left and left.type == kind else self(a, kind)]
        sides += [self(other, kind) for other in others]
        if guide is None and len({self(side).type == TEXT for side in (a, *others)}) > 1:
            raise SyntaxError("it compares a column of text with one of numbers")
        if any(isinstance(s, ast.Constant) and DATE.fullmatch(str(s.value)) for s in (a, *others)):
            is_ordered = isinstance(operator, ast.Lt | ast.LtE | ast.Gt | ast.GtE)
            sides = [_applied(TEXT, partial(_as_date, is_ordered), side) for side in sides]
        first, *rest = (_applied(kind, _defined, s) if kind == NUMBER else s for s in sides)
        tests = [_applied(TRUTH, _OPERATORS.get(type(operator), pc.equal), first, s) for s in rest]
        either = reduce(partial(_applied, TRUTH, pc.or_kleene), tests or [constant(False, TRUTH)])
        return _applied(TRUTH, pc.invert, either) if isinstance(operator, ast.NotIn) else either

    def _call(self, name: str, arguments: list[ast.expr]) -> Formula:
        if name not in (known := [*_OF_ONE, *_OF_TWO, *DATE_PARTS, "missing"]):
            raise SyntaxError(f"there is no function {name}. {suggest(name, known).rstrip('.?')}")
        if len(arguments) != (count := 1 + (name in _OF_TWO)):
            raise SyntaxError(f"{name} takes {('one value', 'two values')[count - 1]}")
        if name == "missing":
            return _applied(TRUTH, partial(pc.is_null, nan_is_null=True), self(arguments[0]))
        if name in DATE_PARTS:
            kind, dates = TEXT if name == "season" else NUMBER, self(arguments[0], TEXT)
            return _applied(kind, partial(date_part, part=name), dates)
        return _applied(NUMBER, (_OF_ONE | _OF_TWO)[name], *(self(a, NUMBER) for a in arguments))
