import subprocess
import sys

import pytest

import minigrad as mg


def test_importing_minigrad_loads_numpy_alone():
    program = "import sys; before = set(sys.modules); import minigrad; print(*set(sys.modules) - before)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert {name.split(".")[0] for name in loaded if "cython" not in name} - sys.stdlib_module_names == {
        "minigrad",
        "numpy",
    }
    assert "minigrad.show" not in loaded


def test_every_exported_name_exists():
    for module in (mg, mg.nn, mg.optim):
        assert all(getattr(module, name) for name in module.__all__)
    with pytest.raises(AttributeError, match="no attribute 'Value'"):
        _ = mg.Value
