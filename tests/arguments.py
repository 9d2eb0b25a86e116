"""What to call each op and function with. Hypothesis chooses shapes and settings; values are random, so clear of kinks.

A new op needs a line in ARGUMENTS. A function with NumPy's name needs one in FUNCTIONS, which can serve its op too.
"""

import operator

import numpy as np
from hypothesis import assume
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import minigrad as mg
from minigrad.core import ancestors
from minigrad.testing import axes, shapes


@st.composite
def calls_of(draw, name):
    """(inputs, params) of an op."""
    assert name in ARGUMENTS, f"the op {name} is not tested: add it to ARGUMENTS in tests/arguments.py"
    return ARGUMENTS[name](draw, maker(draw))


@st.composite
def function_calls(draw, name):
    """(args, kwargs) of a function. Every floating array among the args, or in a list there, can be a tensor."""
    return FUNCTIONS[name](draw, maker(draw))


def maker(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    return lambda shape: np.asarray(rng.uniform(0.3, 2, shape) * rng.choice([-1, 1], shape))


def entrywise(count, first=lambda x: x):
    def arguments(draw, new):
        drawn = draw(hnp.mutually_broadcastable_shapes(num_shapes=count, max_dims=3, max_side=3))
        x, *others = map(new, drawn.input_shapes)
        return [np.asarray(first(x)), *others], {}

    return arguments


def reduction(draw, new):
    x = new(draw(shapes()))
    return [x], {"axis": draw(axes(x.ndim)), "keepdims": draw(st.booleans())}


def normalisation(draw, new):
    z = new(draw(shapes(min_dims=1)))
    return [z], {"axis": draw(axes(z.ndim))}


def one_axis(draw, ndim):
    return draw(st.integers(-ndim, ndim - 1))


def reshape(draw, new):
    x = new(draw(shapes()))
    return [x], {"shape": draw(st.sampled_from([(-1,), (1, x.size), x.shape[::-1], (*x.shape[1:], -1)]))}


def squeeze(draw, new):
    x = new(draw(shapes()))
    return [x], {"axis": draw(st.sampled_from([None, *(i for i in range(-x.ndim, x.ndim) if x.shape[i] == 1)]))}


def expand_dims(draw, new):
    x = new(draw(shapes()))
    return [x], {"axis": draw(st.sampled_from([one_axis(draw, x.ndim + 1), (0, -1)]))}


def broadcast_to(draw, new):
    drawn = draw(hnp.mutually_broadcastable_shapes(num_shapes=2, max_dims=3, max_side=3))
    return [new(drawn.input_shapes[0])], {"shape": drawn.result_shape}


def transpose(draw, new):
    x = new(draw(shapes()))
    order = tuple(axis - x.ndim * draw(st.booleans()) for axis in draw(st.permutations(range(x.ndim))))
    return [x], {"axes": draw(st.sampled_from([order, None]))}


def concatenate(draw, new):
    shape = draw(shapes(min_dims=1))
    axis = one_axis(draw, len(shape))
    before, after = shape[:axis], shape[axis:][1:]
    return [new((*before, n, *after)) for n in draw(st.lists(st.integers(0, 3), min_size=1, max_size=3))], {
        "axis": axis
    }


def stack(draw, new):
    shape = draw(shapes(max_dims=2))
    return [new(shape) for _ in range(draw(st.integers(1, 3)))], {"axis": one_axis(draw, len(shape) + 1)}


def keys(shape):
    """Every kind of index: slices, None and ..., masks, and integer arrays or lists with repeats, also mixed."""
    kinds = [hnp.basic_indices(shape, allow_newaxis=True), hnp.arrays(bool, shape)]
    if shape:
        first, last = (
            hnp.arrays(int, shapes(max_dims=2), elements=st.integers(-n, n - 1)) for n in (shape[0], shape[-1])
        )
        kinds += [first, first.map(np.ndarray.tolist), st.tuples(st.just(...), last), hnp.arrays(bool, shape[0])]
        kinds += [hnp.integer_array_indices(shape, result_shape=shapes(min_dims=1, max_dims=2))]
    return st.one_of(kinds)


def index(draw, new):
    x = new(draw(shapes()))
    return [x], {"key": draw(keys(x.shape))}


def scatter_add(draw, new):
    (x,), params = index(draw, new)
    return [new(x[params["key"]].shape)], params | {"shape": x.shape}


def matmul(draw, new):
    if draw(st.booleans()):  # each pair of vector, matrix and batch, which the draw below seldom gives
        k, m = draw(st.integers(1, 3)), draw(st.integers(1, 3))
        left, right = [(k,), (m, k), (m, m, k)], [(k,), (k, m), (m, k, m)]
        return [new(draw(st.sampled_from(left))), new(draw(st.sampled_from(right)))], {}
    drawn = draw(hnp.mutually_broadcastable_shapes(signature=np.matmul.signature, max_dims=2, max_side=3))
    return list(map(new, drawn.input_shapes)), {}


def outer(draw, new):
    return [new(draw(st.integers(1, 3))), new(draw(st.integers(1, 3)))], {}


def linear(draw, new):
    x, outputs = new(draw(shapes(min_dims=1))), draw(st.integers(1, 3))
    b = new(draw(st.sampled_from([(outputs,), (*x.shape[:-1], outputs)])))
    return [x, new((outputs, x.shape[-1])), b][: draw(st.integers(2, 3))], {}


def cross_entropy(draw, new):
    z = new((*draw(shapes(max_dims=2)), draw(st.integers(2, 4))))
    return [z, np.asarray(new(z.shape).argmax(-1))], {"reduction": draw(st.sampled_from(["mean", "sum", "none"]))}


def one_hot(draw, new):
    (z, targets), _ = cross_entropy(draw, new)
    return [targets], {"size": z.shape[-1]}


def mse(draw, new):
    shape = draw(shapes())
    return [new(shape), new(shape)], {}


def pick(draw, *choices):
    return draw(st.sampled_from(choices))


def some(draw, **choices):
    """Keywords, of which each may be left out."""
    return {key: pick(draw, *values) for key, values in choices.items() if draw(st.booleans())}


def two_axes(draw, ndim):
    return tuple(axis - ndim * draw(st.booleans()) for axis in draw(st.permutations(range(ndim)))[:2])


def alone(min_dims=0, max_dims=3, **choices):
    """One array, with keywords from these choices."""
    return lambda draw, new: ([new(draw(shapes(min_dims=min_dims, max_dims=max_dims)))], some(draw, **choices))


def along_an_axis(draw, new):
    x = new(draw(shapes(min_dims=1)))
    return [x], some(draw, axis=[None, one_axis(draw, x.ndim)])


def spread(draw, new):
    x = new(draw(hnp.array_shapes(min_side=3, max_side=4)))
    axis = pick(draw, None, one_axis(draw, x.ndim), tuple(range(x.ndim))[-2:])
    settings = {"axis": axis} | some(draw, keepdims=[True], **{pick(draw, "ddof", "correction"): [1]})
    rarer = {"where": np.indices(x.shape).sum(0) % 3 != 1}, {"mean": np.full_like(x.mean(axis, keepdims=True), 0.1)}
    return [x], settings | pick(draw, {}, {}, {}, *rarer)


def prod(draw, new):
    (x,), settings = reduction(draw, new)
    x = np.where(new(x.shape) > pick(draw, 0, 1.5, 2), 0, x / 1.5)  # often with several zeros
    return [x], settings | some(draw, initial=[2.0], where=[new(x.shape) > 0])


def diff(draw, new):
    x = new(draw(shapes(min_dims=1)))
    return [x, pick(draw, 1, 0, 2), one_axis(draw, x.ndim)], some(draw, prepend=[0.5, new(x.shape)], append=[0])


def norm(draw, new):
    x, vector = new(draw(shapes(min_dims=2))), draw(st.booleans())
    ord = pick(draw, None, 1, 2, -1, -2, np.inf, -np.inf, *([3, 0.5] if vector else ["fro", "nuc"]))
    if draw(st.booleans()):
        return [x[(0,) * (x.ndim - (1 if vector else 2))] if ord else x, ord], some(draw, keepdims=[True])
    return [x, ord, one_axis(draw, x.ndim) if vector else two_axes(draw, x.ndim)], some(draw, keepdims=[True])


def invertible(draw, new):
    n = draw(st.integers(1, 3))
    return [new((*draw(shapes(max_dims=1)), n, n)) / 4 + 2 * np.eye(n)[list(draw(st.permutations(range(n))))]], {}


def any_square(draw, new):
    (A,), _ = invertible(draw, new)
    A[..., 1 : draw(st.integers(1, 3)), :] = A[..., :1, :]  # equal rows make it singular
    return [A], {}


def solve(draw, new):
    (A,), _ = invertible(draw, new)
    n = A.shape[-1]
    return [A, new(pick(draw, (n,), (n, 2), (2, 1, n, 1)))], {}


def singular_vectors(draw, new):
    rows, columns = draw(shapes(min_dims=2, max_dims=2))
    A = new((*draw(shapes(max_dims=1)), rows, columns)) / 8 + np.eye(rows, columns) * [5, 3, 1][:columns] + 0.3
    return [A], {"side": pick(draw, "left", "right")}


def einsum(draw, new):
    """Repeated indices, an implicit result, `...` anywhere, and sizes of 1 that broadcast."""
    sizes, terms, operands = {"i": 2, "j": 3, "K": 2}, [], []
    batch = pick(draw, None, (2, 3))
    for _ in range(draw(st.integers(1, 3))):
        term, ones = draw(st.lists(st.sampled_from("ijK"), max_size=3)), pick(draw, "", "", "i", "j")
        shape = [1 if index == ones else sizes[index] for index in term]
        if batch and draw(st.booleans()):
            at = draw(st.integers(0, len(term)))
            term[at:at], shape[at:at] = ["..."], pick(draw, batch, (3,), (2, 1), ())
        terms.append("".join(term))
        operands.append(new(shape))
    subscripts = ", ".join(terms)
    if draw(st.booleans()):
        result = draw(st.permutations(sorted(set(subscripts) & set(sizes))))[: draw(st.integers(0, 3))]
        subscripts += "->" + "".join(draw(st.permutations([*result, "..." * ("..." in subscripts)])))
    return [subscripts, *operands], some(draw, optimize=[True])


def tensordot(draw, new):
    axes = pick(draw, 0, 1, (1, -1), ([0, 1], [1, 2]), ((-1, 0), (0, 1)))
    return [new((2, 3, 4)), new((4, 2, 3))], {"axes": axes}


def diagonal(draw, new):
    x = new(draw(shapes(min_dims=2)))
    return [x, pick(draw, 0, 1, -1, 4), *pick(draw, (), two_axes(draw, x.ndim))], {}


def cut(draw, new):
    return [new((4, 6, 2)), pick(draw, 2, 1, [1, 3], [-1], [3, 1, 9])], {}


def parts(draw, new):
    shape = draw(shapes())
    return [[new(shape) for _ in range(draw(st.integers(1, 3)))]], {}


def with_axis(*settings):
    def arguments(draw, new):
        (x,), axis = along_an_axis(draw, new)
        return [x, pick(draw, *settings)], axis

    return arguments


def take(draw, new):
    (x, indices), settings = with_axis(0, [0, -1, 0], [[5, -7]])(draw, new)
    return [x, indices], settings | {"mode": pick(draw, "wrap", "clip", "wrap" if np.ndim(indices) == 2 else "raise")}


def take_along_axis(draw, new):
    axis, shape = pick(draw, (None, (4,)), (0, (4, 3)), (-1, (2, 1)), (1, (1, 4)))
    return [new((2, 3)), draw(hnp.arrays(int, shape, elements=st.integers(-2, 1))), axis], {}


def pad(draw, new):
    x = new(draw(shapes(min_dims=1, max_dims=2)))
    pairs = [1, (2, 1), [(1, 2), (4, 1)][: x.ndim]]
    settings = {
        "constant": {"constant_values": pairs},
        **{mode: {"reflect_type": ["odd", "even"]} for mode in ("reflect", "symmetric")},
        **{mode: {} for mode in ("edge", "wrap")},
        "linear_ramp": {"end_values": pairs},
        **{mode: {"stat_length": [None, *pairs]} for mode in ("maximum", "minimum", "mean", "median")},
    }
    mode = pick(draw, *settings)
    return [x, pick(draw, *pairs, (0, 5)), mode], some(draw, **settings[mode])


TRIANGLE = alone(1, k=[1, -1, 4])
FUNCTIONS = {
    **dict.fromkeys(["square", "reciprocal", "copy", "atleast_1d", "atleast_2d"], alone()),
    "atleast_3d": lambda draw, new: (parts(draw, new)[0][0], {}),
    **dict.fromkeys(["var", "std"], spread),
    "median": reduction,
    **dict.fromkeys(["cumsum", "sort", "flip"], along_an_axis),
    "linalg.norm": norm,
    **dict.fromkeys(["linalg.inv", "linalg.slogdet"], invertible),
    "linalg.det": any_square,
    "linalg.solve": solve,
    "inner": lambda draw, new: ([new(pick(draw, (), (3,), (2, 3))), new(pick(draw, (3,), (4, 3), (2, 1, 3)))], {}),
    **dict.fromkeys(["diagonal", "trace"], diagonal),
    **dict.fromkeys(["tril", "triu"], TRIANGLE),
    "diag": alone(1, 2, k=[1, -1, 4]),
    "split": lambda draw, new: (cut(draw, new)[0], some(draw, axis=[1, -1])),
    "array_split": lambda draw, new: ([new((3, 5)), pick(draw, 2, 4, [1, 2])], some(draw, axis=[1, -1])),
    **dict.fromkeys(["hsplit", "vsplit"], cut),
    **dict.fromkeys(["hstack", "vstack", "column_stack"], parts),
    "append": lambda draw, new: ([new((2, 3)), new((2, 3))], some(draw, axis=[0, -1])),
    "repeat": with_axis(2, 0, [3]),
    "roll": with_axis(1, -2, (1, 3)),
    "tile": lambda draw, new: ([new(draw(shapes(max_dims=2))), pick(draw, 2, (2, 1), [1, 2, 2], 0)], {}),
    "moveaxis": lambda draw, new: ([new((2, 3, 4)), *pick(draw, (0, -1), (2, 1), ([0, 1], [-1, 0]))], {}),
    "swapaxes": lambda draw, new: ([new((2, 3, 4)), *two_axes(draw, 3)], {}),
    **{f.__name__: f for f in (prod, diff, einsum, tensordot, take, take_along_axis, pad)},
}


def inside(function, name):
    """The arguments that a function hands to its op."""

    def arguments(draw, new):
        args, kwargs = FUNCTIONS[function](draw, new)
        out = operator.attrgetter(function)(mg)(*(mg.Tensor(x) if type(x) is np.ndarray else x for x in args), **kwargs)
        nodes = [node for node in ancestors(out) if node.op and node.op.name == name]
        assume(nodes)
        return [np.array(x) for x in nodes[0].operands], nodes[0].params

    return arguments


def equal_shapes(draw, new):
    shape = draw(shapes(min_dims=1))
    return [new(shape), new(shape)], {}


ARGUMENTS = {
    **dict.fromkeys(["identity", "negative", "exp", "sin", "cos", "tanh", "sigmoid", "abs", "relu"], entrywise(1)),
    **dict.fromkeys(["log", "sqrt"], entrywise(1, np.abs)),
    **dict.fromkeys(["add", "subtract", "multiply", "divide", "maximum", "minimum"], entrywise(2)),
    "power": entrywise(2, np.abs),
    "clip": entrywise(3),
    "where": entrywise(3, lambda x: x > 0),
    **dict.fromkeys(["sum", "mean", "max", "min", "logsumexp"], reduction),
    **dict.fromkeys(["softmax", "log_softmax"], normalisation),
    **{f.__name__: f for f in (reshape, squeeze, expand_dims, broadcast_to, transpose, concatenate, stack)},
    **{f.__name__: f for f in (index, scatter_add, matmul, outer, linear, cross_entropy, one_hot, mse)},
    **dict.fromkeys(["expm1", "arctan", "sinh", "cosh", "softplus", "logsigmoid", "normal_cdf"], entrywise(1)),
    **dict.fromkeys(["log2", "log10"], entrywise(1, np.abs)),
    **dict.fromkeys(["log1p", "tan", "arcsin", "arccos"], entrywise(1, lambda x: x / 2.5)),
    **dict.fromkeys(["logaddexp", "remainder", "binary_cross_entropy"], entrywise(2)),
    "leaky_relu": lambda draw, new: ([new(draw(shapes()))], {"slope": pick(draw, 0.01, 2)}),
    "soft_cross_entropy": equal_shapes,
    **{name: inside(name, name) for name in ("var", "std", "prod", "cumsum", "sort", "flip", "roll", "einsum")},
    **{name: inside(name, name) for name in ("diag", "trace", "tril", "triu", "repeat", "tile", "pad")},
    **{name: inside(f"linalg.{name}", name) for name in ("norm", "solve")},
    "product_of_others": lambda draw, new: (
        [prod(draw, new)[0][0][..., None] * [1, 2, 0]],
        {"axis": pick(draw, 0, -1)},
    ),
    **dict.fromkeys(["inv", "logabsdet", "sign_of_det"], invertible),
    **dict.fromkeys(["det", "cofactors"], any_square),
    "distinct": lambda draw, new: ([np.array([9.0, 6, 3]) + new((3,)) / 4], {}),
    "singular_values": lambda draw, new: (singular_vectors(draw, new)[0], {}),
    "singular_vectors": singular_vectors,
}
