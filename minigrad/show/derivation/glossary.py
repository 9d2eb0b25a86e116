"""The end of a derivation, which defines whatever it used: the names that we made up, and the signs."""

import inspect
import re
from collections.abc import Collection
from functools import cache

import numpy as np

from ...capture.translation import put
from ...core import Constant, Op, Tensor
from ...functions import EXPORTED, ops
from ..formula.lines import Block, Line, visible
from ..formula.notation import LISTED, is_small, reads_rows
from ..formula.spelling import shape
from ..formula.symbols import Symbol, constant, equation, guarded, is_built_in, is_condition, listed, words
from .alike import Forms, once_each
from .chain import Chain
from .remarks import sentence

_FAMILIAR = {*EXPORTED, *dir(np), *dir(np.linalg)}
_NUMPY_FIRST = (
    "NumPy works out a part with no tensor in it, such as the −X of −X · w, before minigrad sees it, so that part "
    "appears as one unnamed array. To see its steps, make X a tensor."
)


def definitions(
    chain: Chain, blocks: list[Block], numbers: bool, full: bool, defined: Collection[str] = ()
) -> list[Block]:
    """What the blocks use and do not define."""
    seen = [x for x in visible(blocks, full) if x.head != "name" or x.args[0] not in defined]
    names = _glossary(chain, Forms(chain), seen, numbers, full)
    signs: dict[str, Line] = {}
    for x in seen + visible([names], full):
        if meaning := _meaning(x):
            signs.setdefault(meaning, Line(right=sentence(meaning, x=x)))
    if chain.is_named(chain.root) and any(isinstance(x, Constant) for x in _unnamed_leaves(chain, names)):
        names.append(Line(right=words(_NUMPY_FIRST)))
    return under("with these names for unnamed values:", [names]) + under("Notation:", [list(signs.values())])


def under(title: str, blocks: list[Block]) -> list[Block]:
    return [[Line(right=words(title)), *blocks[0]], *blocks[1:]] if any(blocks) else []


def _glossary(chain: Chain, forms: Forms, seen: list[Symbol], numbers: bool, full: bool) -> Block:
    """The meaning of the made-up names that were seen, and of those in their meanings."""

    def made_up(symbols: list[Symbol]) -> list[Tensor]:
        variables = (chain.by_name[x.args[0]] for x in symbols if x.head == "name" and x.args[0] in chain.by_name)
        return [x for x in variables if not chain.is_named(x) and x is not chain.root]

    @cache
    def inside(x: Tensor) -> list[Tensor]:
        return made_up(visible([[Line(right=chain.formula(x))]], full)) if x.op else []

    quoted = made_up(seen)
    wanted = set(quoted)
    for x in reversed(chain.variables):
        wanted.update(inside(x) if x in wanted else ())
    shown = once_each(quoted, wanted, lambda x: forms.equation(x) if x.op and not full else x, inside, lambda x: [])
    lines, scalars = [], []
    for x in filter(shown.__contains__, chain.variables):
        if x.op:
            lines.append(Line(chain.symbol(x), "=", chain.formula(x)))
            lines += likewise("Likewise ", list(map(chain.symbol, shown[x])), len(shown[x]))
        elif x.ndim:
            lines.append(Line(chain.symbol(x), "=", chain.formula(x), _described(chain, x)))
            if not numbers or not is_small(x.data):
                lines[-1] = Line(right=words(chain.symbol(x), " is ", _described(chain, x), "."))
        else:
            scalars.append(equation(chain.symbol(x), chain.formula(x)))
    arrays = {x.args[0]: x for x in seen + visible([lines], full) if x.head == "constant" and x.args}
    lines += [Line(x, "=", constant(x.value)) for name, x in arrays.items() if name in chain.made_up_arrays]
    return lines + [Line(right=listed(scalars[i : i + 6])) for i in range(0, len(scalars), 6)]


def unnamed_arrays(chain: Chain, lines: Block) -> Block:
    """One sentence on the arrays in these lines that are neither named nor computed."""
    said = [words(chain.symbol(x), " is ", _described(chain, x)) for x in _unnamed_leaves(chain, lines)]
    return [Line(right=words(listed(said), "."))] if said else []


def _unnamed_leaves(chain: Chain, lines: Block) -> list[Tensor]:
    seen = dict.fromkeys(chain.by_name.get(x.args[0]) for x in visible([lines], False) if x.head == "name")
    return [x for x in seen if x is not None and x.ndim and not x.op and not chain.is_named(x)]


def _described(chain: Chain, x: Tensor) -> Symbol:
    """An unnamed array, by what the graph knows of it."""
    kind, reader = chain.graph.role(x).kind, chain.readers[x][0][0]
    what = f"the unnamed {kind if kind in ('weight', 'input', 'target') else 'array'} of shape {shape(x.shape)}"
    return words(what, " in ", chain.formula(reader))


def likewise(opening: str, named: list[Symbol], count: int) -> Block:
    """A sentence on the `count` equations that are left out, which names those that the reader has met."""
    named = named[: 2 * LISTED]
    ending = f"{' and ' if named else ''}{count - len(named):,} more like it." if count > len(named) else "."
    return [Line(right=words(opening, listed(named), ending))] if count else []


def _meaning(x: Symbol) -> str | None:
    """A sentence on a sign that a student may not have met."""
    if x.head is np.multiply and all(part.ndim for part in x.args):
        return "⊙ multiplies entry by entry; · between arrays is the matrix product."
    if x.head is ops.one_hot or (x.head is ops.scatter_add and reads_rows(x)):
        return "one_hot(i) is 1 at position i and 0 elsewhere; given several positions, it has a row for each."
    if x.head is ops.scatter_add:
        return "(g at [i] in zeros(n)) is an array of zeros, of shape n, with g added at the places [i]."
    if x.head is ops.concatenate and x.kwargs.get("axis", 0) % x.ndim == 0:
        return "[a; b] joins a and b end to end."
    if x.head == "gradient" and len(x.args) > 2:
        return "A small number after a derivative, as in {x}, marks the part that comes through one use alone."
    if x.head is guarded and x.args[1].head is np.add and x.args[1].args[1].head is np.divide:
        return "Where a maximum or a minimum is a tie, each side gets half of the gradient. Here there is no tie."
    if x.head is put:
        return "put(x, new, key=i) is x after the assignment x[i] = new."
    if x.head is np.ones:
        return "ones(n) is an array of shape n that is 1 everywhere."
    if x.head == "opaque":
        return "{x} stands for an op's rule, given the gradient and its inputs. It leaves NumPy, so it has no formula."
    if isinstance(x.head, Op) and is_built_in(x.head) and x.head.name not in _FAMILIAR:
        arguments = ", ".join(inspect.signature(x.head.forward).parameters)
        meaning = re.split(r"(?<=\.)\s", inspect.getdoc(x.head.forward) or "")[0]  # a step inside a rule, say
        return f"{x.head.name}({arguments}): {meaning}".replace("{", "{{").replace("}", "}}") if meaning else None
    return "A comparison such as {x} is 1 where it holds and 0 elsewhere." if is_condition(x) else None
