"""A gradient as a NumPy program: the forward and backward passes that one would write by hand."""

import ast
import inspect
import keyword
import operator
import re
import unicodedata
from typing import Any

import numpy as np

from ... import kernels
from ...core import Constant, GraphError, Op, Tensor, Value
from ..formula.symbols import Symbol, traced
from .chain import Chain

_OPERATORS: dict[Any, Any] = {
    **{np.add: ast.Add, np.subtract: ast.Sub, np.multiply: ast.Mult, np.divide: ast.Div, np.power: ast.Pow},
    **{np.matmul: ast.MatMult, np.bitwise_and: ast.BitAnd, np.bitwise_or: ast.BitOr},
}
_COMPARISONS: dict[Any, Any] = {
    **{np.greater: ast.Gt, np.less: ast.Lt, np.greater_equal: ast.GtE, np.less_equal: ast.LtE},
    **{np.equal: ast.Eq, np.not_equal: ast.NotEq},
}
_KERNELS = {name: f for name, f in vars(kernels).items() if inspect.isfunction(f)}
_DOCSTRING = '''"""{result}, by backpropagation.

    This replays one recorded run. Branches and loops of the Python that built it stay as they were taken,
    and shapes, indices, plain arrays and unnamed values stay as they were.
    """'''


class Program:
    """Formulas become Python syntax trees, so no name or label can ever turn into code."""

    def __init__(self, chain: Chain):
        chain.check_fresh()
        self.chain = chain
        self.taken = {"np", "gradient", "float", "slice", *_KERNELS}
        self.leaves = [x for x in chain.stops if x.op is None and chain.is_named(x) and not isinstance(x, Constant)]
        # Arguments choose first, and of those the ones whose names Python accepts as they are.
        order = sorted(
            chain.stops, key=lambda x: (x.op is not None, not chain.name(x).isascii(), not chain.name(x).isidentifier())
        )
        self.variables: dict[tuple[str, ...], str] = {(chain.name(x),): self.fresh(chain.name(x)) for x in order}
        self.arguments = {self.variable(x): x.data.copy() for x in self.leaves}
        self.constants: dict[int, tuple[str, Value]] = {}
        self.helpers: dict[str, str] = {}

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

    def variable(self, *stops: Tensor) -> str:
        """The variable of x, or of the pair L, x: dL_dx."""
        key = tuple(map(self.chain.name, stops))
        if key not in self.variables:
            self.variables[key] = self.fresh("_".join(f"d{self.variable(x)}" for x in stops))
        return self.variables[key]

    def source(self, target: Tensor, index: tuple[int, ...] | None) -> str:
        chain, root = self.chain, self.chain.root
        body = [f"{name} = np.asarray({name}, float)" for name in self.arguments]
        body += ["", "# forward"]
        for x in chain.stops:
            if self.variable(x) not in self.arguments:
                value = ast.unparse(self.expression(chain.formula(x)))
                body.append(f"{self.variable(x)} = {value if x.op or x.shape else f'np.float64({value})'}")
        body += ["", "# backward"]
        for x, links in chain.uses(target).items():
            total = self.variable(root, x)
            if x is root and x is target:
                body.append(f"{total} = np.ones_like({self.variable(x)})")
            for i, link in enumerate(links):
                share = self.expression(link.trace(chain.gradient(link.output)))
                body.append(f"{total} = {ast.unparse(ast.BinOp(ast.Name(total), ast.Add(), share) if i else share)}")
        result = self.variable(root, target) + (f"[{', '.join(map(str, index))}]" if index else "")
        signature = f"*, {', '.join(self.arguments)}" if self.arguments else ""
        function = [f"def gradient({signature}):", _DOCSTRING.format(result=result), *body, f"return {result}"]
        constants = "\n".join(f"{name} = {_array(x)}" for name, x in self.constants.values())
        parts = [f"import numpy as np\n\n{constants}".strip(), *self.helpers.values(), "\n    ".join(function)]
        return re.sub(r" +\n", "\n", "\n\n\n".join(parts)) + "\n"

    def expression(self, x: Any) -> ast.expr:
        if not isinstance(x, Symbol):
            return self.literal(x)
        head, args = x.head, x.args
        if head in ("name", "gradient"):
            return ast.Name(self.variables[args])
        if head == "constant":
            return self.literal(x.value)
        if head == "opaque":
            raise _not_numpy(x.kwargs["label"].rstrip("′"))
        if isinstance(head, Op) and head.forward not in _KERNELS.values():
            return self.expression(traced(head.forward, head.name, args, x.kwargs))
        if head is operator.getitem:
            return ast.Subscript(self.expression(args[0]), self.key(args[1]))
        parts = [self.expression(arg) for arg in args]
        if head in _OPERATORS:
            return ast.BinOp(parts[0], _OPERATORS[head](), parts[1])
        if head in _COMPARISONS:
            return ast.Compare(parts[0], [_COMPARISONS[head]()], parts[1:])
        if head is np.negative:
            return ast.UnaryOp(ast.USub(), parts[0])
        if head in (np.transpose, np.matrix_transpose) and x.ndim == 2 and len(args) == 1 and not x.kwargs.get("axes"):
            return ast.Attribute(parts[0], "T")
        settings = [
            ast.keyword(key, self.expression(value)) for key, value in x.kwargs.items() if not _is_default(head, value)
        ]
        return ast.Call(ast.Name(self.function(head)), parts, settings)

    def function(self, head: Any) -> str:
        if isinstance(head, Op):
            return self.helper(head.forward.__name__)
        name = head.__name__
        for prefix, module in (("np", np), ("np.linalg", np.linalg), ("np.fft", np.fft)):
            if getattr(module, name, None) is head:
                return f"{prefix}.{name}"
        raise _not_numpy(name)

    def helper(self, name: str) -> str:
        """Copy one of the engine's forward functions, and those that it calls, without their annotations."""
        if name not in self.helpers:
            tree = ast.parse(inspect.getsource(_KERNELS[name]))
            for node in ast.walk(tree):
                if isinstance(node, ast.arg):
                    node.annotation = None
                elif isinstance(node, ast.FunctionDef):
                    node.returns = None
                elif isinstance(node, ast.Name) and node.id in _KERNELS:
                    self.helper(node.id)
            self.helpers[name] = ast.unparse(tree)
        return name

    def key(self, key: Any) -> ast.expr:
        if isinstance(key, tuple):
            return self.key(key[0]) if len(key) == 1 else ast.Tuple([self.key(part) for part in key])
        if isinstance(key, slice):
            return ast.Slice(*(None if end is None else self.literal(end) for end in (key.start, key.stop, key.step)))
        return self.expression(key)

    def literal(self, x: Any) -> ast.expr:
        if isinstance(x, slice):
            return ast.Subscript(ast.Name("np.s_"), self.key(x))
        if isinstance(x, tuple | list):
            return (ast.Tuple if isinstance(x, tuple) else ast.List)([self.expression(part) for part in x])
        if isinstance(x, np.dtype | type):
            return ast.Name("float" if np.dtype(x).kind == "f" else f"np.{np.dtype(x).name}")
        if isinstance(x, np.ndarray) and x.size > 6:
            if id(x) not in self.constants:
                self.constants[id(x)] = self.fresh(f"CONSTANT_{len(self.constants) + 1}"), x
            return ast.Name(self.constants[id(x)][0])
        if isinstance(x, np.ndarray | np.generic | int | float | range):
            return ast.parse(_array(np.asarray(x)), mode="eval").body
        if x is None or x is Ellipsis or isinstance(x, str):
            return ast.Constant(x)
        raise _not_numpy(f"the setting {x!r}")


def _is_default(function: Any, value: Any) -> bool:
    return function in (np.sum, np.mean, np.max, np.min) and (value is None or value is False)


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
