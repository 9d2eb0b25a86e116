"""Property tests draw the same examples on every run. `--hypothesis-profile=thorough` draws many fresh ones.

A test that takes `op` and `calls` runs once for each op in the table, with a strategy for that op's arguments.
"""

import importlib
import os
import pkgutil
import shutil

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import minigrad
import minigrad_models
from minigrad.functions import ops
from minigrad.testing import axes, shapes

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=30,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.register_profile("thorough", settings.get_profile("seeded"), derandomize=False, max_examples=500)
settings.load_profile("seeded")

# Hypothesis also draws constants from the source that is imported. Import all of it now, or the examples would
# depend on which tests a process happened to run before.
for root in (minigrad, minigrad_models):
    for module in pkgutil.walk_packages(root.__path__, f"{root.__name__}."):
        if not module.name.endswith("__main__"):
            importlib.import_module(module.name)


@pytest.fixture(scope="session")
def program():
    """`program("pdflatex")` is its path. Without it the test is skipped, or fails if MINIGRAD_REQUIRE_ALL is set."""

    def find(*names):
        for path in filter(None, map(shutil.which, names)):
            return path
        (pytest.fail if os.environ.get("MINIGRAD_REQUIRE_ALL") else pytest.skip)(f"{names[0]} is not on the PATH")

    return find


@pytest.fixture(scope="session")
def package():
    """`package("nbclient")` is that module. Without it the test is skipped or fails, as with `program`."""
    return importlib.import_module if os.environ.get("MINIGRAD_REQUIRE_ALL") else pytest.importorskip


@pytest.fixture(scope="module")
def browser(package, program):
    sync_playwright = package("playwright.sync_api").sync_playwright
    chromium = program("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser):
    """`visit(file)` opens a page offline. The test fails if a script does, or if the page asks for another file."""
    context, faults = browser.new_context(viewport={"width": 1280, "height": 720}, offline=True), []
    context.set_default_timeout(10_000)

    def page_of(file):
        page, own = context.new_page(), (file.as_uri(), "data:", "about:")
        page.on("pageerror", faults.append)
        page.on("request", lambda request: request.url.startswith(own) or faults.append(request.url))
        page.goto(file.as_uri())
        return page

    yield page_of
    context.close()
    assert not faults


def pytest_generate_tests(metafunc):
    if "calls" in metafunc.fixturenames:
        table = list(vars(ops).values())
        if only := metafunc.definition.get_closest_marker("ops"):
            table = list(filter(only.kwargs["where"], table))
        metafunc.parametrize("op, calls", [(op, calls_of(op.name)) for op in table], ids=[op.name for op in table])


def pytest_configure(config):
    config.addinivalue_line("markers", "ops(where): run a test of `op` and `calls` on some of the ops only")


@st.composite
def calls_of(draw, name):
    """(inputs, params). Hypothesis chooses shapes and settings; the values are random, and so clear of kinks."""
    assert name in ARGUMENTS, f"the op {name} is not tested: add it to ARGUMENTS in tests/conftest.py"
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))

    def new(shape):
        return np.asarray(rng.uniform(0.3, 2, shape) * rng.choice([-1, 1], shape))

    return ARGUMENTS[name](draw, new)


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
}
