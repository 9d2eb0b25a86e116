"""The derivative of an array by an array: a matrix with a row for each output and a column for each input."""

import numpy as np

from ...core import Tensor, Value, backpropagate, describe
from ..formula.algebra import collected, factored, is_sum, product, split, term, terms, times, total
from ..formula.lines import Block, Line
from ..formula.spelling import shape
from ..formula.symbols import Symbol, Term, call, parts, words
from .chain import Chain
from .derivation import described
from .formulas import Algebra
from .remarks import sentence

LARGEST = 4_000_000  # entries


def jacobian(output: Tensor, x: Tensor) -> Value:
    """One backward pass for each row. Its shape is the output's followed by the input's."""
    if output.size * x.size > LARGEST:
        raise ValueError(
            f"the Jacobian of {describe(output)} by {describe(x)} has {output.size * x.size:,} entries, and the limit "
            f"is {LARGEST:,}. Explain a part of the output, or a scalar loss such as its .sum()"
        )
    rows = np.zeros((output.size, *x.shape), x.dtype)
    for i in range(output.size):
        g = (np.arange(output.size) == i).astype(output.dtype).reshape(output.shape)
        rows[i] = backpropagate(output, g, [x]).get(x, 0)
    return rows.reshape(output.shape + x.shape)


def jacobian_formula(chain: Chain, x: Tensor) -> Block:
    """The Jacobian of a vector by a vector in matrix notation, if it has a short formula that the engine confirms."""
    algebra, g = Algebra(chain, x), chain.gradient(chain.root)
    if not x.ndim == g.ndim == 1 or (backward := algebra.formula()) is None:
        return []
    try:
        J = matrix_of(backward, g)
    except NoMatrix:
        return []
    return algebra.stated(J) if J.shape == (g.size, x.size) and algebra.holds(call(np.matmul, g, J), x) else []


def jacobian_lines(chain: Chain, x: Tensor, formula: Block, value: Value) -> list[Block]:
    """The formula and the numbers, and what the backward pass does in place of building the matrix."""
    output, left = chain.symbol(chain.root), Symbol("gradient", [chain.name(chain.root), chain.name(x)])
    sizes = f"{shape((chain.root.size, x.size))}"
    matrix = Line(None, "=", words(f"a {sizes} matrix") if value is None else described(value.reshape(-1, x.size)))
    first = [formula[0], *[matrix] * (value is not None), *formula[1:]] if formula else [matrix._replace(left=left)]
    text = "Row i holds the derivatives of entry i of {output}, and column j those by entry j of {x}."
    text += " An array with several axes is read row by row." * (max(x.ndim, output.ndim) > 1)
    first.append(Line(right=sentence(text, output=output, x=chain.symbol(x))))
    if len(back := Algebra(chain, x).lines()) != 1 or back[0].right is None:
        return [first]
    text = "Backpropagation never builds this matrix. If a loss has the gradient {g} by {output}, then by {x} it has"
    said = sentence(
        text + " {right}.", g=chain.gradient(chain.root), output=output, x=chain.symbol(x), right=back[0].right
    )
    return [first, [Line(right=said)]]


class NoMatrix(Exception):
    """This step is not one that matrix notation can write."""


def matrix_of(formula: Symbol, g: Symbol) -> Symbol:
    """A backward pass sends a vector g to Jᵀ·g. Given that as a formula, this is J's: 'a ⊙ g' gives diag(a)."""

    def has_g(x: Symbol) -> bool:
        return any(part.form == g.form for part in parts(x))

    def of_term(t: Term) -> Term:
        others, linear = split(t, lambda f: not has_g(f))
        if len(linear.powers) != 1:
            raise NoMatrix
        (scalars, vectors), inner = split(others, lambda f: not f.ndim), product(linear)
        J, a = of_factor(inner), product(vectors)
        if not vectors.powers:
            return times(scalars, term(J))
        if a.ndim > 1 or inner.shape not in ((), a.shape):
            raise NoMatrix
        if inner.ndim:
            return times(scalars, term(_times(J, call(np.diag, a))))
        outside, column = split(term(J), lambda f: not f.ndim)
        return times(scalars, outside, term(call(np.outer, product(column), a)))

    def of_factor(x: Symbol) -> Symbol:
        if x.ndim > 1:
            raise NoMatrix
        if x.form == g.form:
            return call(np.eye, g.size)
        if is_sum(x):
            return matrix_of(x, g)
        if x.head is np.matmul and has_g(x.args[0]) != has_g(x.args[1]):
            A, inner = x.args[::-1] if has_g(x.args[0]) else x.args
            return _times(matrix_of(inner, g), A.T if A.ndim == 2 else A)
        if x.head is np.sum or x.head is np.mean:
            n = x.args[0].size
            summed = _times(matrix_of(x.args[0], g), call(np.ones, n))
            return summed if x.head is np.sum else summed / n
        if x.head is np.broadcast_to:
            return call(np.outer, matrix_of(x.args[0], g), call(np.ones, x.size))
        raise NoMatrix

    def opened(t: Term) -> list[Term]:
        """p ⊙ (g − sum(g ⊙ p)) in two terms, with 1 − h² left whole."""
        others, linear = split(t, lambda f: not has_g(f))
        found = terms(product(linear))
        return [times(others, part) for part in found]

    def spread(t: Term) -> Term:
        """A number that is added to a vector goes to each of its entries."""
        scalars, J = split(t, lambda f: not f.ndim)
        is_number = product(J).ndim == formula.ndim == 1
        return times(scalars, term(call(np.outer, product(J), call(np.ones, formula.size)))) if is_number else t

    found = collected([spread(of_term(part)) for t in terms(formula) for part in opened(t)])
    return total(factored(found, lambda x: x))


def _times(J: Symbol, A: Symbol) -> Symbol:
    """J·A, where an identity drops out, and a diagonal matrix scales a vector's entries."""
    scalars, rest = split(term(J), lambda f: not f.ndim)
    J = product(rest)
    if J.head is np.eye:
        result = A
    elif J.head is np.diag and A.head is np.ones:
        result = J.args[0]
    else:
        result = J.args[0] * A if J.head is np.diag and A.ndim == 1 else call(np.matmul, J, A)
    return product(times(scalars, term(result)))
