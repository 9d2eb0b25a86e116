"""Property tests draw the same examples on every run. `--hypothesis-profile=thorough` draws many fresh ones.

A test that takes `op` and `calls` runs once for each op in the table, with a strategy for that op's arguments.
"""

import importlib.util
import os
import pkgutil
import re
import secrets
import shutil
import subprocess
import sys

import pytest
from hypothesis import HealthCheck, settings

import minigrad
import minigrad_models
from minigrad.functions import ops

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
        if not module.name.endswith("__main__") and "pytorch" not in module.name:  # PyTorch is optional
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
    context.set_default_timeout(60_000)

    def page_of(file):
        page, own = context.new_page(), (file.as_uri(), "data:", "about:")
        page.on("pageerror", faults.append)
        page.on("request", lambda request: request.url.startswith(own) or faults.append(request.url))
        page.goto(file.as_uri())
        return page

    yield page_of
    context.close()
    assert not faults


@pytest.fixture
def lab(package, tmp_path):
    """The address of a JupyterLab that serves tmp_path."""
    package("jupyterlab")
    token = secrets.token_hex()
    folders = {f"JUPYTER_{kind}_DIR": str(tmp_path / kind) for kind in ("CONFIG", "DATA", "RUNTIME")}
    offline = ["--LabApp.news_url=None", "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    offline += ["--LabApp.extension_manager=readonly"]
    command = [
        sys.executable,
        "-m",
        "jupyterlab",
        "--no-browser",
        "--allow-root",
        "--ip=127.0.0.1",
        "--port=0",
        *offline,
    ]
    environment = {**os.environ, **folders, "JUPYTER_TOKEN": token}
    with subprocess.Popen(command, cwd=tmp_path, env=environment, stderr=subprocess.PIPE, text=True) as server:
        try:
            found = (re.search(r"http://127.0.0.1:[1-9]\d*/lab", line) for line in server.stderr)
            yield f"{next(filter(None, found))[0]}/tree/steps.ipynb?token={token}"
        finally:
            server.terminate()
            server.communicate()


# Tests are not a package, so the table of arguments beside this file is loaded by its path.
spec = importlib.util.spec_from_file_location("arguments", os.path.join(os.path.dirname(__file__), "arguments.py"))
arguments = importlib.util.module_from_spec(spec)
spec.loader.exec_module(arguments)


def pytest_generate_tests(metafunc):
    if "function_calls" in metafunc.fixturenames:
        names = list(arguments.FUNCTIONS)
        metafunc.parametrize("name, function_calls", [(n, arguments.function_calls(n)) for n in names], ids=names)
    if "calls" in metafunc.fixturenames:
        table = list(vars(ops).values())
        if only := metafunc.definition.get_closest_marker("ops"):
            table = list(filter(only.kwargs["where"], table))
        metafunc.parametrize(
            "op, calls", [(op, arguments.calls_of(op.name)) for op in table], ids=[op.name for op in table]
        )


def pytest_configure(config):
    config.addinivalue_line("markers", "ops(where): run a test of `op` and `calls` on some of the ops only")
