"""A gradient as a NumPy program: the forward and backward passes that one would write by hand."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import cast

import numpy as np

from ...conditions import branches_of
from ...core import Constant, Op, Tensor
from ...graph import by_birth, reached
from ..formula.python import Python
from ..formula.symbols import Symbol, branches, call, constant, of_op, parts
from .chain import Chain
from .gradients import Origin

_DOCSTRING = '''"""{result}, by backpropagation.

    This follows one recorded run, with its shapes and its plain data. At values where the Python that built it
    would take another branch, it raises an error.
    """'''
_JACOBIAN = """def jacobian(**arguments):
    rows = [gradient(row.reshape({output}), **arguments) for row in np.eye({size})]
    return np.reshape(rows, {output} + {input})"""
_REFUSAL = 'raise ValueError("At these values {}, so this program does not hold. Explain the loss again.")'


class Program:
    def __init__(self, chain: Chain):
        chain.check_fresh()
        self.chain, self.write = chain, Python(self.variable)
        inputs = [x for x in chain.variables if x.op is None and chain.is_named(x) and not isinstance(x, Constant)]
        # Arguments choose first, and of those the ones whose names Python accepts as they are.
        order = sorted(chain.by_name, key=lambda s: (bool(chain.by_name[s].op), not s.isascii(), not s.isidentifier()))
        self.variables: dict[tuple[str, ...], str] = {(name,): self.write.fresh(name) for name in order}
        self.arguments = {self.variable(chain.name(x)): x.data.copy() for x in inputs}
        self.checked: set[str] = set()

    def variable(self, *names: str) -> str:
        """The variable of x; of the pair L, x, which is dL_dx; or of the part of that which began at h."""
        if names not in self.variables and len(names) == 1:
            self.variables[names] = self.write.fresh(*names)
        elif names not in self.variables:
            top, bottom, *origin = map(self.variable, names)
            self.variables[names] = self.write.fresh("_from_".join([f"d{top}_d{bottom}", *origin]))
        return self.variables[names]

    def source(self, target: Tensor, index: tuple[int, ...] | None) -> str:
        chain = self.chain
        result = self.variable(chain.name(chain.root), chain.name(target))
        result += f"[{', '.join(map(str, index))}]" if index else ""
        body = [f"{name} = np.asarray({name}, float)" for name in self.arguments]
        body += ["", "# forward", *self.forward(), *self.branches(), "", "# backward", *self.backward(target)]
        signature = ["*", *self.arguments] if self.arguments else []
        if chain.root.size != 1:  # one backward pass gives one row of the Jacobian
            signature.insert(0, self.variable(*chain.gradient(chain.root).args))
        function = [
            f"def gradient({', '.join(signature)}):",
            _DOCSTRING.format(result=result),
            *body,
            f"return {result}",
        ]
        rows = [_JACOBIAN.format(output=chain.root.shape, size=chain.root.size, input=target.shape)]
        parts = [*self.write.preamble(), "\n    ".join(function), *rows[: chain.root.size != 1]]
        return re.sub(r" +\n", "\n", "\n\n\n".join(parts)) + "\n"

    def forward(self) -> Iterator[str]:
        for name, x in self.chain.by_name.items():
            if self.variable(name) not in self.arguments:
                with branches() as taken:
                    value = self.write.formula(self.chain.formula(x))
                yield from self.checks(taken)
                yield f"{self.variable(name)} = {value if x.op or x.shape else f'np.float64({value})'}"

    def branches(self) -> Iterator[str]:
        """Each comparison that Python read, as in `if w > 0`, must come out as it did."""
        chain, known = self.chain, {x: self.chain.symbol(x) for x in self.chain.variables}
        taken = branches_of(chain.root)
        tests = [node for node, _ in taken if node.op and node not in known]
        for x in by_birth(reached(tests, through=lambda x: x.op and x not in known)):
            inputs = [known[y] if y in known else constant(y.data) for y in x.inputs]
            known[x] = Symbol("name", [chain.names.fresh("test")], x.data)
            formula = of_op(cast(Op, x.op), inputs, chain.settings(x), x.data)
            yield f"{self.write.formula(known[x])} = {self.write.formula(formula)}"
        for node, outcome in taken:
            yield f"if not np.array_equal({self.write.formula(known[node])}, {self.write.formula(constant(outcome))}):"
            yield "    " + _REFUSAL.format("the code would take another branch")

    def backward(self, target: Tensor) -> Iterator[str]:
        """One line for each use. Under truncation, one for each use and each time step that its error began at."""
        chain, lookback, L = self.chain, self.chain.lookback, self.chain.name(self.chain.root)
        start = lookback.origin_at(chain.root, None) if lookback else None
        parts: dict[Tensor, dict[Origin, Symbol]] = defaultdict(dict, {chain.root: {start: chain.gradient(chain.root)}})
        for x, links in chain.uses(target).items():
            if x is target and not links:
                fill = "ones" if x is chain.root else "zeros"
                yield f"{self.variable(L, chain.name(x))} = np.{fill}_like({self.variable(chain.name(x))})"
            for link, origin, g in [(use, *part) for use in links for part in parts[use.output].items()]:
                if lookback and not lookback.reaches(x, origin):
                    continue
                origin = lookback.origin_at(x, origin) if lookback and x is not target else None
                began = [chain.name(lookback.state(origin))] if lookback and origin is not None else []
                total = Symbol("gradient", [L, chain.name(x), *began], x.data)
                with branches() as taken:
                    term = link.trace(g)
                    value = self.write.formula(Symbol(np.add, [total, term]) if origin in parts[x] else term)
                parts[x][origin] = total
                yield from self.checks(taken)
                yield f"{self.write.formula(total)} = {value}"

    def checks(self, taken: list[Symbol]) -> Iterator[str]:
        """Where the program cannot follow other values, it must refuse them."""
        tests = [(x if not x.value else call(np.logical_not, x), "an op's `if` goes the other way") for x in taken]
        while self.write.masks:
            mask = self.write.masks.pop()
            tests.append((np.sum(mask) != mask.value.sum(), "a mask picks another number of entries"))
        for test, reason in tests:
            if _varies(test) and (line := f"if {self.write.formula(test)}:") not in self.checked:
                self.checked.add(line)
                yield from (line, "    " + _REFUSAL.format(reason))


def _varies(x: object) -> bool:
    return any(part.head in ("name", "gradient") for part in parts(x))
