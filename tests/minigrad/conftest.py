import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import minigrad as mg


@pytest.fixture
def run_on_a_copy(tmp_path):
    """`run_on_a_copy("core", "tiny", program)` copies a folder of the engine under a name, and runs the program there.

    Each edit is (file, old text, new text), and is made in the copy. It returns what the program printed.
    """

    def run(folder, name, program, edits=()):
        shutil.copytree(Path(mg.__file__).parent / folder, tmp_path / name, ignore=shutil.ignore_patterns("*.pyc"))
        for file, old, new in edits:
            source = (tmp_path / name / file).read_text("utf-8")
            assert old in source
            (tmp_path / name / file).write_text(source.replace(old, new), "utf-8")
        environment = os.environ | {"PYTHONPATH": str(tmp_path)}
        done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, env=environment, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout.decode()

    return run


@pytest.fixture(scope="session")
def numerical_gradient():
    """Central differences, one entry at a time. It shares no code with the checkers."""

    def gradient(f, x, step=2.0**-20):
        x = np.asarray(x, np.float64)
        nudges = step * np.eye(x.size).reshape(x.size, *x.shape)
        return np.reshape([(f(x + nudge) - f(x - nudge)) / (2 * step) for nudge in nudges], x.shape)

    return gradient
