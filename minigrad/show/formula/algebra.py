"""Sums and products, tidied as on paper: like terms are collected, and factors cancelled or taken out.

No rewrite knows a loss. p − y comes out of a log loss because multiplying out leaves nothing else.
"""

import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np

from .symbols import Symbol, Term, call, constant, factors, number_in

MOST_TERMS = 16  # of a sum that is multiplied out, or searched for common factors


def length(x: Symbol) -> int:
    """The names and numbers that a reader has to take in."""
    if isinstance(x.head, str):
        return 1
    if x.head is np.multiply and number_in(x.args[0]) == 1:
        return length(x.args[1])
    return sum(length(part) for part in x.args if isinstance(part, Symbol)) or 1


def is_sum(x: Symbol) -> bool:
    return x.head is np.add or x.head is np.subtract


def term(x: Symbol, power: int = 1) -> Term:
    """x as one product. A whole power counts as so many factors."""
    found = []
    for f, n in factors(x, 1):
        exponent = number_in(f.args[1]) if f.head is np.power else None
        if exponent is not None and exponent.is_integer() and abs(exponent) < 100:
            found.append(term(f.args[0], power * n * int(exponent)))
        elif f.head is np.sqrt and number_in(f.args[0]) and not power * n % 2:
            found.append(term(f.args[0], power * n // 2))
        else:
            found.append(Term.of([(f, power * n)]))
    return times(*found)


def times(*terms: Term) -> Term:
    """In a product, b − a counts as −(a − b) if a − b is there already."""
    number = math.prod(t.number for t in terms)
    found: list[tuple[Symbol, int]] = []
    for f, n in (pair for t in terms for pair in t.powers.values()):
        opposite = Symbol(f.head, f.args[::-1]).form if f.head is np.subtract else None
        if same := [other for other, _ in found if other.form == opposite]:
            f, number = same[0], -number if n % 2 else number
        found.append((f, n))
    return Term.of(found, number)


def terms(x: Symbol) -> list[Term]:
    """x as a sum of products."""
    if is_sum(x):
        a, b = map(terms, x.args)
        return a + (b if x.head is np.add else [negated(t) for t in b])
    whole = term(x)
    inside = [f for f, n in whole.powers.values() if n == 1 and is_sum(f)]
    if abs(whole.number) == 1 and len(inside) == len(whole.powers) == 1:  # −(a + b)
        return [times(Term(whole.number, {}), t) for t in terms(inside[0])]
    return [whole]


def negated(t: Term) -> Term:
    return Term(-t.number, t.powers)


def split(t: Term, goes_first: Callable[[Symbol], bool]) -> tuple[Term, Term]:
    """The number with some of the factors, and the other factors."""
    first = {key: pair for key, pair in t.powers.items() if goes_first(pair[0])}
    return Term(t.number, first), Term(1, {key: pair for key, pair in t.powers.items() if key not in first})


def product(t: Term) -> Symbol:
    """Numbers, then scalars, then arrays, each in the order that the chain rule brought them."""
    order = sorted(t.powers.items(), key=lambda item: 2 if item[1][0].ndim else item[1][0].head != "constant")
    return Term(t.number, dict(order)).symbol() if t.number else constant(0.0)


def total(terms: Sequence[Term]) -> Symbol:
    """A sum starts with a positive term, if it has one."""
    first = next((t for t in terms if t.number > 0), terms[0] if terms else Term(0, {}))
    result = product(first)
    for t in terms:
        if t is not first:
            result = call(np.add if t.number > 0 else np.subtract, result, product(t if t.number > 0 else negated(t)))
    return result


def without(x: Symbol, is_zero: Callable[[Symbol], bool]) -> Symbol | None:
    """What is left of x if some of its parts are 0. None if nothing is."""
    if not is_sum(x) and x.head not in (np.multiply, np.matmul):
        return None if is_zero(x) else x
    a, b = (without(part, is_zero) for part in x.args)
    if a is not None and b is not None:
        return call(x.head, a, b)
    if not is_sum(x):
        return None
    return a if b is None else b if x.head is np.add else -b


def collected(terms: Sequence[Term]) -> list[Term]:
    """x + x is 2·x, and x − x is nothing."""
    alike: dict[frozenset[tuple[str, int]], Term] = {}
    for t in terms:
        key = frozenset((form, n) for form, (_, n) in t.powers.items())
        old = alike.get(key, Term(0, t.powers))
        alike[key] = Term.of(old.powers.values(), 0 if math.isclose(old.number, -t.number) else old.number + t.number)
    return [t for t in alike.values() if t.number]


def multiplied_out(t: Term, opened: Callable[[Symbol], Symbol]) -> list[Term] | None:
    """With no brackets left, unless that takes too many terms. `opened` gives what a factor stands for.

    A sum of fractions is opened first, while the factors that cancel its divisors are still whole.
    """
    done, waiting = list[Term](), [t]
    while waiting and len(done) + len(waiting) <= MOST_TERMS:
        t = waiting.pop()
        t = times(Term(t.number, {}), *(term(opened(f), n) for f, n in t.powers.values()))
        if sums := [f for f, n in t.powers.values() if n == 1 and is_sum(f)]:
            chosen = max(sums, key=lambda f: any(n < 0 for part in terms(f) for _, n in part.powers.values()))
            rest = times(t, Term(1, {chosen.form: (chosen, -1)}))
            waiting += [times(rest, part) for part in reversed(terms(chosen))]
        else:
            done.append(t)
    return None if waiting else done


def factored(terms: list[Term], tidy: Callable[[Symbol], Symbol]) -> list[Term]:
    """Take out what two terms share, for as long as any two share something."""
    for i, j in itertools.combinations(range(len(terms)), 2) if len(terms) <= MOST_TERMS else ():
        if joined := _joined(terms[i], terms[j], tidy):
            return factored([*terms[:i], joined, *terms[i + 1 : j], *terms[j + 1 :]], tidy)
    return terms


def _joined(a: Term, b: Term, tidy: Callable[[Symbol], Symbol]) -> Term | None:
    """c·x + c·y is c·(x + y), and likewise on either side of a matrix product."""
    powers = ((f, n, b.powers[key][1]) for key, (f, n) in a.powers.items() if key in b.powers)
    number = max(a.number, -a.number) if a.number in (b.number, -b.number) else 1
    shared = Term.of([(f, min(n, m, key=abs)) for f, n, m in powers if n * m > 0], number)
    if a.number < 0 and b.number < 0:
        shared = negated(shared)
    if shared.powers or number < 1:
        inverse = Term.of([(f, -n) for f, n in shared.powers.values()], 1 / shared.number)
        return times(shared, term(tidy(total([times(a, inverse), times(b, inverse)]))))
    (p, x), (q, y) = (
        (scalars, product(arrays)) for scalars, arrays in (split(t, lambda f: not f.ndim) for t in (a, b))
    )
    for side in (0, 1) if x.head is y.head and x.head in (np.matmul, np.outer) else ():
        if x.args[side].form == y.args[side].form and x.args[1 - side].shape == y.args[1 - side].shape:
            both = [times(p, term(x.args[1 - side])), times(q, term(y.args[1 - side]))]
            inner = total(both[::-1] if y.args[1 - side].head == "name" != x.args[1 - side].head else both)  # A + Aᵀ
            inner = call(np.broadcast_to, inner, x.args[1 - side].shape)
            return term(tidy(call(x.head, *((inner, x.args[1]) if side else (x.args[0], inner)))))
    return None
