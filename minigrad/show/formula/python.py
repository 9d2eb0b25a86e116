"""The printer that writes a formula as NumPy. It builds Python syntax trees, so no name can ever turn into code."""

import ast
import inspect
import keyword
import operator
import re
import unicodedata
from collections.abc import Callable
from typing import Any

import numpy as np

from ...core import GraphError, Op, Value
from ...functions import ops
from .symbols import Symbol, guarded, is_condition, is_transposed, traced

_OPERATORS: dict[Any, Any] = {
    **{np.add: ast.Add, np.subtract: ast.Sub, np.multiply: ast.Mult, np.divide: ast.Div, np.power: ast.Pow},
    **{np.matmul: ast.MatMult, np.bitwise_and: ast.BitAnd, np.bitwise_or: ast.BitOr},
}
_COMPARISONS: dict[Any, Any] = {
    **{np.greater: ast.Gt, np.less: ast.Lt, np.greater_equal: ast.GtE, np.less_equal: ast.LtE},
    **{np.equal: ast.Eq, np.not_equal: ast.NotEq},
}
_LOGICAL = (np.logical_and, np.logical_or, np.logical_not, np.logical_xor)


class Python:
    """`variable` gives the Python name for a name's or a gradient's arguments."""

    def __init__(self, variable: Callable[..., str]):
        self.variable = variable
        self.taken = {"np", "math", "gradient", "jacobian", "float", "ValueError"}
        self.imports = {"import numpy as np"}
        self.constants: dict[int, tuple[str, Value]] = {}
        self.helpers: dict[Any, tuple[str, str]] = {}  # the name of each, and its source
        self.masks: list[Symbol] = []  # that were used as an index, as in x[x > 0]

    def formula(self, x: Symbol) -> str:
        return ast.unparse(self.expression(x))

    def preamble(self) -> list[str]:
        """What the formulas so far need before them."""
        constants = "\n".join(f"{name} = {_array(x)}" for name, x in self.constants.values())
        opening = "\n".join(sorted(self.imports)) + f"\n\n{constants}"
        return [opening.strip(), *(source for _, source in self.helpers.values())]

    def fresh(self, name: str) -> str:
        """A Python name like this one that is not yet in use."""
        name = unicodedata.normalize("NFKC", name)  # as Python itself does: h₁ is h1
        if not name.isidentifier() or name.startswith("__"):
            name = "".join(c if f"_{c}".isidentifier() else "_" for c in name).strip("_")
            name = name if name.isidentifier() else f"x{name}"
        while name in self.taken or keyword.iskeyword(name):
            name += "_"
        self.taken.add(name)
        return name

    def expression(self, x: Any, as_truth: bool = False) -> ast.expr:
        if not isinstance(x, Symbol):
            return self.literal(x)
        head, args = x.head, x.args
        if head in ("name", "gradient"):
            return ast.Name(self.variable(*args))
        if head == "constant":
            return self.literal(x.value, *args)
        if head is guarded:
            return self.expression(args[1])
        if head == "opaque":
            raise _not_numpy(x.kwargs["label"].rstrip("′"))
        if head is ops.reshape:
            return self.expression(Symbol(np.reshape, [args[0], x.kwargs["shape"]], x.value))
        if head is operator.getitem:
            return ast.Subscript(self.expression(args[0]), self.key(args[1]))
        if x.dtype.kind == "f" and _gives_truth(x) and not as_truth:  # the graph holds truth values as 0.0 and 1.0
            return ast.BinOp(ast.Constant(1.0), ast.Mult(), self.expression(x, as_truth=True))
        function = x.function
        name = _numpy_name(function) or self.helper(function)
        if isinstance(head, Op) and not name:
            return self.expression(traced(function, head.name, args, x.kwargs))
        asks = head in _LOGICAL or function is np.where
        parts = [self.expression(arg, asks and (not i or head in _LOGICAL)) for i, arg in enumerate(args)]
        if head in _OPERATORS:
            return ast.BinOp(parts[0], _OPERATORS[head](), parts[1])
        if head in _COMPARISONS:
            return ast.Compare(parts[0], [_COMPARISONS[head]()], parts[1:])
        if head is np.negative:
            return ast.UnaryOp(ast.USub(), parts[0])
        if is_transposed(x):
            return ast.Attribute(parts[0], "T")
        if not name:
            raise _not_numpy(function.__name__)
        unsaid = (None, False) if function in (np.sum, np.mean, np.max, np.min) else ()
        settings = [
            ast.keyword(key, self.key(value, inside=False) if key == "key" else self.expression(value))
            for key, value in x.kwargs.items()
            if not any(value is default for default in unsaid)
        ]
        return ast.Call(ast.Name(name), parts, settings)

    def helper(self, function: Any) -> str | None:
        """Copy one of the engine's forward functions, and those that it calls. They need NumPy and math alone."""
        if not _is_engines(function):
            return None
        if function not in self.helpers:
            name = self.fresh(function.__name__.strip("_"))
            self.helpers[function] = name, ""
            tree = ast.parse(inspect.getsource(function))
            for node in ast.walk(tree):
                if isinstance(node, ast.arg):
                    node.annotation = None
                elif isinstance(node, ast.FunctionDef):
                    node.name, node.returns = name, None
                elif isinstance(node, ast.Name) and node.id == "math":
                    self.imports.add("import math")
                elif isinstance(node, ast.Name) and node.id not in function.__code__.co_varnames:
                    node.id = self.helper(function.__globals__.get(node.id)) or node.id
            self.helpers[function] = name, ast.unparse(tree)
        return self.helpers[function][0]

    def key(self, key: Any, inside: bool = True) -> ast.expr:
        """An index, inside square brackets or as an argument."""
        if isinstance(key, tuple):
            return ast.Tuple([self.key(part, inside) for part in key])
        if isinstance(key, slice) and inside:
            return ast.Slice(*(None if end is None else self.literal(end) for end in (key.start, key.stop, key.step)))
        if isinstance(key, Symbol) and key.dtype == bool:
            self.masks.append(key)
        if isinstance(key, Symbol) and key.head != "constant" and not _gives_truth(key):
            return ast.Call(ast.Name(f"np.{key.dtype.type.__name__}"), [self.expression(key)], [])
        return self.expression(key, as_truth=True)

    def literal(self, x: Any, name: str | None = None) -> ast.expr:
        if isinstance(x, slice):
            return ast.Subscript(ast.Name("np.s_"), self.key(x))
        if isinstance(x, tuple | list):
            return (ast.Tuple if isinstance(x, tuple) else ast.List)([self.expression(part) for part in x])
        if isinstance(x, np.dtype | type):
            return ast.Name("float" if np.dtype(x).kind == "f" else f"np.{np.dtype(x).name}")
        if isinstance(x, np.ndarray) and (x.size > 6 or name):
            if (key := hash(name) if name else id(x)) not in self.constants:
                self.constants[key] = self.fresh(name or f"CONSTANT_{len(self.constants) + 1}"), x
            return ast.Name(self.constants[key][0])
        if isinstance(x, np.ndarray | np.generic | int | float | range):
            return ast.parse(_array(np.asarray(x)), mode="eval").body
        if x is None or x is Ellipsis or isinstance(x, str):
            return ast.Constant(x)
        raise _not_numpy(f"the setting {x!r}")


def _gives_truth(x: Symbol) -> bool:
    tests = (np.any, np.all, np.isnan, np.isinf, np.isfinite, np.isclose, *_LOGICAL)
    return is_condition(x) or x.function in tests or x.head is ops.one_hot


def _numpy_name(function: Any) -> str | None:
    for prefix, module in (("np", np), ("np.linalg", np.linalg), ("np.fft", np.fft)):
        if getattr(module, name := getattr(function, "__name__", ""), None) is function:
            return f"{prefix}.{name}"
    return None


def _is_engines(function: Any) -> bool:
    """Whether the engine defines this function, with a `def` of its own."""
    is_def = inspect.isfunction(function) and function.__qualname__.isidentifier()
    return is_def and str(function.__module__).partition(".")[0] == __name__.partition(".")[0]


def _array(x: Value) -> str:
    """Source for an array's exact values."""
    if not x.size:
        return f"np.zeros({x.shape}, np.{x.dtype.name})"
    text = re.sub(r"\b(inf|nan)\b", r"np.\1", repr(x.tolist()))
    return f"np.array({text})" if x.ndim else text.removesuffix(".0") if x.dtype.kind == "f" and abs(x) < 1e3 else text


def _not_numpy(what: str) -> GraphError:
    return GraphError(
        f"{what} is not written with NumPy's operators and functions alone, so it cannot be copied into a NumPy "
        "program. The derivation and its numbers are still available."
    )
