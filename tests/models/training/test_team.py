import os
import select
import signal
import subprocess
import sys
import threading
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import minigrad_models as mm
from minigrad_models.training.team import CAN_FORK

pytestmark = pytest.mark.skipif(not CAN_FORK, reason="only Linux starts workers")
SIZES = {"embedding": 4, "hidden": 4}


def children():
    return Path(f"/proc/self/task/{threading.get_native_id()}/children").read_text().split()


@pytest.fixture(autouse=True)
def no_worker_is_left():
    before = children()
    yield
    assert children() == before


def assert_same_weights(model, other, atol=0):
    for ours, theirs in zip(model.parameters(), other.parameters(), strict=True):
        np.testing.assert_allclose(ours.data, theirs.data, rtol=0, atol=atol)


@pytest.mark.parametrize("workers", [2, 3])
@pytest.mark.parametrize("samples", [0, 100])
@pytest.mark.parametrize(
    "build",
    [
        partial(mm.FeedForward, dropout=0, **SIZES),
        partial(mm.RNN, cell="lstm", tied=True, dropout=0, **SIZES),
        partial(mm.Transformer, embedding=4, layers=1, heads=1, dropout=0),
    ],
    ids=["feedforward", "lstm", "transformer"],
)
def test_workers_make_the_updates_that_one_process_would(build, uneven, vocab, samples, workers):
    alone, together = build(vocab), build(vocab)
    options = {"batch_size": "full", "epochs": 3, "held_out": 0, "samples": samples, "lr": 0.02}
    expected, history = mm.train(alone, uneven, **options), mm.train(together, uneven, workers=workers, **options)
    assert (expected.options["workers"], history.options["workers"]) == (1, workers)
    np.testing.assert_allclose(history.train, expected.train, rtol=1e-5)
    assert_same_weights(together, alone, atol=1e-4)


def test_workers_carry_the_states_that_one_process_would(uneven, vocab):
    text = mm.Corpus([" ".join([word for line in uneven.sequences for word in line][:199])])  # 4 parts of 50
    alone, together = (mm.RNN(vocab, carry=True, dropout=0, **SIZES) for _ in range(2))
    options = {"batch_size": 4, "bptt": 7, "epochs": 2, "held_out": 0}
    mm.train(alone, text, **options)
    mm.train(together, text, workers=2, **options)
    assert_same_weights(together, alone, atol=1e-5)


def test_workers_share_a_classifiers_examples(reviews):
    alone, together = (mm.Classifier(mm.Vocabulary(reviews), dropout=0, **SIZES) for _ in range(2))
    mm.train(alone, reviews, batch_size="full", epochs=3)
    mm.train(together, reviews, batch_size="full", epochs=3, workers=2)
    assert_same_weights(together, alone, atol=1e-5)


@pytest.mark.parametrize("memory", [2**26, 2**14], ids=["one pass", "several passes an update"])
def test_adamw_on_shared_rows_equals_plain_adamw(monkeypatch, no_shortcuts, memory):
    monkeypatch.setattr("minigrad_models.common.model.BYTES_AT_ONCE", memory)
    rng = np.random.default_rng(0)
    text = mm.Corpus([" ".join(f"w{i}" for i in rng.integers(0, 150, rng.integers(1, 12))) for _ in range(41)])
    quick, plain = (mm.RNN(mm.Vocabulary(text), dropout=0.1, **SIZES) for _ in range(2))
    options = {"samples": 10, "epochs": 2, "batch_size": 8, "bptt": 4, "weight_decay": 0.5, "workers": 2}
    mm.train(quick, text, **options)
    with no_shortcuts():
        mm.train(plain, text, **options)
    assert_same_weights(quick, plain, atol=1e-4)


@pytest.mark.parametrize("kind", ["rnn", "own"])
def test_a_resumed_run_equals_an_unbroken_one_and_another_seed_does_not(kind, own_class, uneven, vocab, tmp_path):
    build = own_class if kind == "own" else partial(mm.RNN, dropout=0.2, **SIZES)
    unbroken, stopped, resumed, other = (build(vocab) for _ in range(4))
    options = {"epochs": 3, "workers": 2, "samples": 0 if kind == "own" else 3}

    def stop(now):
        if now.epoch == 2:
            raise KeyboardInterrupt

    mm.train(unbroken, uneven, **options)
    with pytest.raises(KeyboardInterrupt):
        mm.train(stopped, uneven, out=tmp_path / "run.safetensors", progress=stop, **options)
    mm.train(resumed, uneven, out=tmp_path / "run.safetensors", resume=True)
    assert_same_weights(resumed, unbroken)
    assert mm.train(other, uneven, seed=1, **options).train != unbroken.history.train


def test_a_run_of_workers_resumes_alone_where_there_is_no_fork(uneven, vocab, monkeypatch):
    model = mm.RNN(vocab, **SIZES)
    mm.train(model, uneven, epochs=1, workers=2)
    for module in ("train", "shares"):
        monkeypatch.setattr(sys.modules[f"minigrad_models.training.{module}"], "CAN_FORK", False)
    assert mm.train(model, uneven, epochs=2, resume=True).options["workers"] == 1
    with pytest.raises(mm.InputError, match="only Linux"):
        mm.train(model, uneven, workers=2)


@pytest.mark.parametrize("fault", ["error", "killed"])
def test_a_workers_fault_reaches_the_caller(fault, own_class, uneven, vocab):
    leader = os.getpid()

    class Faulty(own_class):
        def forward(self, ids):
            if os.getpid() != leader and fault == "killed":
                os.kill(os.getpid(), signal.SIGKILL)
            if os.getpid() != leader:
                raise ZeroDivisionError("in a worker")
            return super().forward(ids)

    with pytest.raises(ZeroDivisionError if fault == "error" else ChildProcessError, match="worker"):
        mm.train(Faulty(vocab), uneven, workers=3)


def test_divergence_stops_the_workers(uneven, vocab):
    with pytest.warns(mm.Notice, match="diverged"):
        assert mm.train(mm.RNN(vocab, **SIZES), uneven, workers=2, optimizer="sgd", lr=1e9, clip=0).diverged


def test_the_threads_are_limited_for_the_run_alone(uneven, vocab):
    from threadpoolctl import threadpool_info, threadpool_limits

    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    during = []
    with threadpool_limits(2, "blas"):
        mm.train(mm.RNN(vocab, **SIZES), uneven, epochs=1, workers=2, progress=lambda now: during.append(threads()))
        assert (during[0], threads()) == ({1}, {2})


ENDLESS = """
import signal, time
import minigrad_models as mm

signal.signal(signal.SIGINT, signal.default_int_handler)
text = mm.Corpus(["a b c", "b c a"] * 50)
pause = lambda now: print("on", flush=True) or time.sleep(99)
try:
    mm.train(mm.RNN(mm.Vocabulary(text)), text, workers=3, progress=pause)
except KeyboardInterrupt:
    print("stopped", flush=True)
"""


@pytest.mark.parametrize("how", ["Ctrl-C", "SIGTERM", "SIGKILL"])
def test_no_worker_outlives_a_stopped_run(how):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen([sys.executable, "-c", ENDLESS], text=True, start_new_session=True, **pipes) as run:
        assert run.stdout.readline() == "on\n"
        workers = [
            os.pidfd_open(int(pid)) for pid in Path(f"/proc/{run.pid}/task/{run.pid}/children").read_text().split()
        ]
        assert len(workers) == 2
        if how == "Ctrl-C":
            os.killpg(run.pid, signal.SIGINT)
        else:
            run.send_signal(getattr(signal, how))
        for worker in workers:
            assert select.select([worker], [], [], 30)[0]  # readable once the process has ended
            os.close(worker)
        assert run.stdout.read() == ("stopped\n" if how == "Ctrl-C" else "")


IN_A_NOTEBOOK = """
import minigrad_models as mm

text = mm.Corpus(["a b c", "b c a"] * 50)
history = mm.train(mm.RNN(mm.Vocabulary(text), hidden=8), text, epochs=3, lr=0.05, workers=2, progress=False)
print(history.train[-1] < history.train[0])
"""


def test_workers_train_in_a_notebook_whose_kernel_goes_on(package):
    v4 = package("nbformat").v4
    notebook = v4.new_notebook(cells=[v4.new_code_cell(IN_A_NOTEBOOK), v4.new_code_cell("print(history.epochs)")])
    cells = package("nbclient").execute(notebook, timeout=120).cells
    assert ["".join(output.text for output in cell.outputs) for cell in cells] == ["True\n", "3\n"]
