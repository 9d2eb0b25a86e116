import ast
import graphlib
import subprocess
import sys
from importlib import import_module
from importlib.util import resolve_name
from inspect import ismodule
from pathlib import Path

import pytest

import minigrad as mg
import minigrad_models as mm


def test_importing_minigrad_loads_numpy_alone():
    program = "import sys; before = set(sys.modules); import minigrad; print(*set(sys.modules) - before)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert {name.split(".")[0] for name in loaded if "cython" not in name} - sys.stdlib_module_names == {
        "minigrad",
        "numpy",
    }
    assert "minigrad.show" not in loaded


def test_importing_changes_nothing_in_the_process():
    program = """
import gc, sys, tracemalloc, warnings, numpy
def state():
    return gc.isenabled(), gc.get_threshold(), warnings.filters[:], numpy.geterr(), sys.getrecursionlimit()
before = state()
tracemalloc.start()
import minigrad
assert state() == before
assert tracemalloc.get_traced_memory()[1] < 10_000_000  # a large block, even if freed, would retune the allocator
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def resolve(name):
    """What `from package import name` gives: a function may hide the file of the same name."""
    package, _, last = name.rpartition(".")
    import_module(name)
    return getattr(import_module(package), last)


def imports():
    """Each module's imports from the project, wherever in the file they stand."""
    files = {}
    for package in (mg, mm):
        root = Path(package.__file__).parent
        for file in root.rglob("*.py"):
            parts = package.__name__, *file.relative_to(root).with_suffix("").parts
            files[".".join(parts).removesuffix(".__init__")] = file, ".".join(parts[:-1])
    found = {name: set() for name in files}
    for name, (file, package) in files.items():
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                found[name] |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                base = resolve_name("." * node.level + (node.module or ""), package)
                named = {f"{base}.{x.name}" for x in node.names}
                found[name] |= {x if x in files and ismodule(resolve(x)) else base for x in named}
    return {name: targets & files.keys() for name, targets in found.items()}


def test_imports_run_one_way():
    found = imports()
    graphlib.TopologicalSorter(found).prepare()  # raises on a circle
    for name, targets in found.items():
        if name.startswith("minigrad.core"):
            assert all(target.startswith("minigrad.core") for target in targets)
        if not name.startswith("minigrad_models"):
            assert not any(target.startswith("minigrad_models") for target in targets)


def test_the_parts_of_show_import_downwards_and_pictures_use_only_the_derivations_front_door():
    order = ["formula", "derivation", "pictures", "stepper"]
    found = {name: targets for name, targets in imports().items() if name.startswith("minigrad.show.")}
    for name, targets in found.items():
        own = order.index(name.split(".")[2])
        for part, *file in (target.split(".")[2:] for target in targets if target.startswith("minigrad.show.")):
            assert order.index(part) <= own, name
            assert not (own > 1 and part == "derivation" and file), name


def test_every_exported_name_exists():
    for module in (mg, mg.nn, mg.optim):
        assert all(getattr(module, name) for name in module.__all__)
    with pytest.raises(AttributeError, match="no attribute 'Value'"):
        _ = mg.Value
