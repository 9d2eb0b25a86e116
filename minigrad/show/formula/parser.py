"""Reading formulas into named tensors. Nothing is executed: each rule of the grammar calls an engine op.

equations = [name "="] sum {";" [name "="] sum}
sum       = product {("+" | "-") product}
product   = signed {("*" | "·" | "/" | "@" | nothing) signed}
signed    = ("-" | "+") signed | power
power     = atom {"²" | "ᵀ" | "[" number "]"} ["^" signed]
atom      = number | name | function arguments | "(" sum ")" | "|" sum "|" | "[" sum {"," sum} "]"
"""

import itertools
import operator
from collections.abc import Callable

import numpy as np

from ...core import Tensor, Value, plain
from ...functions import dot, mse, ops
from .tokens import FormulaError as FormulaError
from .tokens import Token, tokens
from .tokens import plain_name as plain_name

LONGEST = 10_000  # characters
DEEPEST = 50  # brackets, signs and powers inside each other
LARGEST = 1_000  # numbers in one array

UNARY: dict[str, Callable[..., Value]] = {
    **{name: getattr(ops, name) for name in ("exp", "log", "sqrt", "sin", "cos", "tanh", "sigmoid", "relu")},
    **{name: getattr(ops, name) for name in ("abs", "sum", "mean", "max", "min", "softmax", "logsumexp")},
    **{name: getattr(ops, name) for name in ("tan", "arctan", "sinh", "cosh", "log2", "log10", "softplus")},
    **{"ln": ops.log, "σ": ops.sigmoid, "√": ops.sqrt},
}
BINARY: dict[str, Callable[..., Value]] = {"max": ops.maximum, "min": ops.minimum, "dot": dot, "mse": mse}
CONSTANTS = {"e": np.e, "pi": np.pi, "π": np.pi}


def _times(a: Value, b: Value) -> Value:
    """As on paper: Wx is a matrix product, and 2x is not."""
    return a @ b if np.ndim(a) and np.ndim(b) else a * b


OPERATORS: dict[str, Callable[..., Value]] = {
    **{"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv},
    **{"@": operator.matmul, "·": _times},
}


class Formulas:
    """The tensors that equations name. `x = 3` makes a leaf; `y = x²` makes a node.

    `flag` is what a user types before x=3 to give a value, such as "--at ".
    """

    def __init__(self, flag: str = "") -> None:
        self.flag = flag
        self.tensors: dict[str, Tensor] = {}
        self._tokens: list[Token] = []  # those still to read, the next one last
        self._depth = 0

    def read(self, source: str, *, need_names: bool = False) -> Tensor | None:
        """Read equations, and give the last one's tensor. Unless it has a name, it is called L."""
        if len(source) > LONGEST:
            raise FormulaError(f"This has over {LONGEST:,} characters. Build it in Python instead.", source, LONGEST)
        self._tokens, self._depth = tokens(source)[::-1], 0
        result = None
        while self._next.kind != "end":
            if not self._take(";", ","):
                result = self._equation(need_names)
        return result

    def _equation(self, need_name: bool) -> Tensor:
        start, name = self._next, self._left_side()
        if name is None and need_name:
            raise start.mistake("Give each value as name=number, with a decimal point: x=1.5,y=1.")
        if name in self.tensors:
            raise start.mistake(f"{name} already has a value. Give this one another name.")
        value = self._sum()
        if self._next.kind not in (";", ",", "end"):
            closing = self._next.kind in ")]}"
            raise self._next.mistake("This bracket was never opened." if closing else "Expected ; or a sign here.")
        if name is None:
            if any(token.kind not in (";", "end") for token in self._tokens):
                raise start.mistake("Only the last formula can do without a name. Write h = … here.")
            name = "L"
            while name in self.tensors:
                name += "L"
        if not isinstance(value, Tensor):
            value = Tensor(value)
        elif value.name:  # y = x: x keeps its own node
            value = ops.identity(value)
        self.tensors[name] = value.named(name)
        return self.tensors[name]

    def _left_side(self) -> str | None:
        """The name before "=", if there is one. In f(x, y) = … it is f."""
        ahead = self._tokens[:-40:-1]
        kinds = [token.kind for token in ahead]
        head = kinds[: kinds.index("=")] if "=" in kinds else []
        with_arguments = head[:2] == ["name", "("] and head[-1] == ")" and set(head[2:-1]) <= {"name", ","}
        if head != ["name"] and not with_arguments:
            return None
        del self._tokens[-len(head) - 1 :]
        return ahead[0].text

    def _sum(self) -> Value:
        value = self._product()
        while sign := self._take("+", "-"):
            value = _apply(sign, OPERATORS[sign.kind], value, self._product())
        return value

    def _product(self) -> Value:
        value = self._signed()
        while True:
            if sign := self._take("*", "·", "/", "@"):
                value = _apply(sign, OPERATORS[sign.kind], value, self._signed())
            elif self._next.kind in ("name", "√", "(", "[", "{"):
                value = _apply(self._next, _times, value, self._signed())
            else:
                return value

    def _signed(self) -> Value:
        if self._depth == DEEPEST:  # every way of nesting comes through here
            raise self._next.mistake(f"This is nested over {DEEPEST} deep. Name some of its parts.")
        self._depth += 1
        sign = self._take("-", "+")
        value = self._signed() if sign else self._power()
        self._depth -= 1
        return -value if sign and sign.kind == "-" else value

    def _power(self) -> Value:
        natural = self._next.text == "e" and "e" not in self.tensors
        typed_number, value = self._next.kind == "number", self._atom()
        while sign := self._take("raised", "ᵀ", *(["["] if self._is_indexed(value, typed_number) else [])):
            natural = False
            if sign.kind == "raised":
                value = _apply(sign, operator.pow, value, sign.number)
            elif sign.kind == "ᵀ":
                value = value.T
            elif not np.ndim(value):
                raise sign.mistake("This is one number, so it has no entries to pick. For a product, write * here.")
            else:
                value = _apply(sign, operator.itemgetter(self._index(sign)), value)
        if sign := self._take("^"):
            if np.ndim(value) and self._next.text == "T" and "T" not in self.tensors:
                self._take("name")
                return value.T
            exponent = self._signed()
            return _apply(sign, ops.exp, exponent) if natural else _apply(sign, operator.pow, value, exponent)
        return value

    def _is_indexed(self, value: Value, typed_number: bool) -> bool:
        """x[y + 1] and 2[1, 2] are products, as on paper, but nobody means x·0 by x[0]."""
        if np.ndim(value):
            return True
        inside = itertools.takewhile(lambda token: token.kind != "]", self._tokens[-2:-40:-1])
        kinds = [token.kind for token in inside if token.kind != "-"]
        return not typed_number and (kinds == ["name"] or set(kinds) <= {"number", ","})

    def _index(self, opening: Token) -> tuple[int, ...]:
        numbers = self._list(opening, "]")
        if any(isinstance(number, Tensor) or np.ndim(number) or number % 1 for number in numbers):
            raise opening.mistake("An index is a whole number, counted from 0.")
        return tuple(int(np.clip(number, -LARGEST - 1, LARGEST)) for number in numbers)

    def _atom(self) -> Value:
        token = self._take("number", "name", "√", "(", "{", "|", "[")
        if token is None:
            raise self._next.mistake("Expected a number, a name or a bracket here.")
        if token.kind == "number":
            return _apply(token, np.float64, token.number)
        if token.kind in ("name", "√"):
            return self._named(token)
        if token.kind == "[":
            items = self._list(token, "]")
            is_group = len(items) == 1 and isinstance(items[0], Tensor)
            return items[0] if is_group else _apply(token, ops.stack, *items)
        value = self._sum()
        self._close(token, {"(": ")", "{": "}", "|": "|"}[token.kind])
        return abs(value) if token.kind == "|" else value

    def _named(self, token: Token) -> Value:
        name = token.text
        if name in self.tensors:
            return self.tensors[name]
        if name in CONSTANTS:
            return np.float64(CONSTANTS[name])
        if self._is_function(token):
            return self._call(token)
        if self._next.kind == "(" and len(name) > 1:
            raise token.mistake(f"There is no function {name}. There are {', '.join({**UNARY, **BINARY})}.")
        for cut in range(1, len(name)):
            if name[:cut] in self.tensors and name[cut:] in self.tensors:
                raise token.mistake(f"{name} has no value. For a product, write {name[:cut]}*{name[cut:]}.")
        raise token.mistake(f"{name} has no value. Give it one with {self.flag}{name}=1, or define it earlier.")

    def _is_function(self, token: Token) -> bool:
        return token.text not in self.tensors and token.text.lower() in UNARY | BINARY and token.text != "Σ"

    def _call(self, function: Token) -> Value:
        if opening := self._take("("):
            arguments = self._list(opening, ")")
        else:  # without brackets, as in "tanh b" or "sin 2x"
            arguments = [self._signed()]
            while function.kind == self._next.kind == "name" and not self._is_function(self._next):
                arguments = [_apply(self._next, _times, arguments[0], self._signed())]
        name = function.text.lower()
        op = {1: UNARY, 2: BINARY}.get(len(arguments), {}).get(name)
        if op is None:
            counts = " or ".join(count for count, ops in (("1", UNARY), ("2", BINARY)) if name in ops)
            raise function.mistake(f"{name} takes {counts} argument(s), not {len(arguments)}.")
        return _apply(function, op, *arguments)

    def _list(self, opening: Token, closing: str) -> list[Value]:
        items = [self._sum()]
        while self._take(","):
            items.append(self._sum())
        self._close(opening, closing)
        return items

    def _close(self, opening: Token, closing: str) -> None:
        if self._next.kind in (";", "end"):
            raise opening.mistake(f"This {opening.text} is never closed.")
        if not self._take(closing):
            raise self._next.mistake(f"Expected {closing} or a sign here.")

    @property
    def _next(self) -> Token:
        return self._tokens[-1]

    def _take(self, *kinds: str) -> Token | None:
        return self._tokens.pop() if self._next.kind in kinds else None


def _apply(token: Token, op: Callable[..., Value], *inputs: Value) -> Value:
    """The op's result. If it fails or is not finite, the error points at its token."""
    if op is operator.matmul and not all(map(np.ndim, inputs)):
        raise token.mistake("@ multiplies vectors and matrices. For a number, write *.")
    try:
        with np.errstate(all="ignore"):
            result = op(*inputs)
    except (ValueError, IndexError) as error:
        raise token.mistake(str(error)) from None
    if np.size(result) > LARGEST:
        raise token.mistake(f"This makes an array of over {LARGEST:,} numbers.")
    if not np.isfinite(plain(result)).all():
        given = " and ".join(np.array2string(np.asarray(plain(x)), precision=4, threshold=6) for x in inputs)
        raise token.mistake(f"This has no finite value: it is given {given}.")
    return result
