"""Time the Penn Treebank recipes of quality.py in minigrad, in idiomatic PyTorch, and in PyTorch with our sampling.

    python tests/benchmarks/sampled.py DATA [ROW ...]        DATA holds ptb/train.txt

A step is forward, backward, clipping and AdamW; validation is left out. The three take turns, after a check that
PyTorch's model gives our loss from our weights. The exit status is 1 if a ratio is above its ceiling.
"""

import argparse
import itertools
import os
import sys
import time
from pathlib import Path

import numpy as np
import torch
from quality import READERS, ROWS
from threadpoolctl import threadpool_limits
from torch import nn
from torch.nn.functional import cross_entropy, linear

import minigrad as mg
import minigrad_models as mm
from minigrad_models.common.model import Plan
from minigrad_models.training.descent import Descent
from minigrad_models.training.options import choose_options

CEILINGS = {"ptb-feedforward": 0.3, "ptb-rnn": 0.3, "ptb-lstm": 0.5}  # our time, as a share of idiomatic PyTorch's
ROUNDS = 4
PAUSE = 0.2  # seconds for the last contestant's idle threads to stop spinning


class Peer(nn.Module):
    """Our model, with its weights, as PyTorch's users write it."""

    def __init__(self, ours):
        super().__init__()
        w = {name: torch.tensor(values) for name, values in ours.state_dict().items()}
        width = w["C"].shape[1]
        self.embedding = nn.Embedding.from_pretrained(w["C"], freeze=False)
        self.bias = nn.Parameter(w["b_2"])
        self.dropout = nn.Dropout(ours.settings["dropout"])
        self.state = None
        if isinstance(ours, mm.FeedForward):
            self.hidden = nn.Linear(ours.context * width, width)
            self.hidden.load_state_dict({"weight": w["W"], "bias": w["b_1"]})
        else:
            gates = ["i", "f", "", "o"] if ours.cell == "lstm" else [""]
            self.hidden = (nn.LSTM if ours.cell == "lstm" else nn.RNN)(width, width)
            W_e, W_h = (torch.cat([w[name + gate] for gate in gates]) for name in ("W_e", "W_h"))
            b = torch.cat([w[f"b_{gate or 1}"] for gate in gates])
            self.hidden.load_state_dict(dict(zip(self.hidden.state_dict(), [W_e, W_h, b, torch.zeros_like(b)])))

    def forward(self, ids):
        """ids[steps or context, batch] -> the last layer's inputs, [predictions, width]."""
        c = self.dropout(self.embedding(ids))
        if isinstance(self.hidden, nn.Linear):
            return self.dropout(torch.tanh(self.hidden(c.transpose(0, 1).flatten(1))))
        h, state = self.hidden(c, self.state)
        self.state = tuple(part.detach() for part in state) if isinstance(state, tuple) else state.detach()
        return self.dropout(h.flatten(0, 1))

    def loss(self, ids, targets, chances=None):
        h = self(ids)
        if chances is None:
            return cross_entropy(linear(h, self.embedding.weight, self.bias), targets)
        q = chances.clone()
        q[ids] = q[targets] = 1
        words = torch.nonzero(torch.rand(len(q)) < q)[:, 0]
        scores = linear(h, self.embedding(words), self.bias[words] - q[words].log())
        return cross_entropy(scores, torch.searchsorted(words, targets))


def batches(model, stream, options):
    """Each of our batches, and the same as PyTorch's ids and targets."""
    plan = Plan(options.batch_size, options.bptt, np.random.default_rng(0), sampled=True)
    for batch in model.make_batches(stream, plan):
        ids, targets = batch.ids.reshape(-1, options.batch_size), stream.targets[batch.positions]
        yield batch, torch.tensor(ids), torch.tensor(targets)


def peer_steps(peer, data, options, chances):
    """With sampling, AdamW is much of a step, so there it is the fused one: PyTorch's quickest."""
    fused = None if chances is None else True
    optimizer = torch.optim.AdamW(peer.parameters(), options.lr, weight_decay=options.weight_decay, fused=fused)
    for _, ids, targets in data:
        optimizer.zero_grad()
        peer.loss(ids, targets, chances).backward()
        nn.utils.clip_grad_norm_(peer.parameters(), options.clip)
        yield optimizer.step()


def measure(name, text, steps, alone):
    """Seconds a step: ours, idiomatic PyTorch's, and PyTorch's with sampling."""
    clock = time.process_time if alone else time.perf_counter
    model = ROWS[name].build(mm.Vocabulary(text))
    stream = model.stream(text)
    options = choose_options(model, stream, ROWS[name].options | {"workers": 1} if alone else ROWS[name].options)
    batch, ids, targets = next(batches(model, stream, options))
    with model.evaluating():
        ours = mg.cross_entropy(batch.scores(batch.ids), targets.numpy()).item()
    np.testing.assert_allclose(Peer(model).eval().loss(ids, targets).item(), ours, rtol=1e-5)

    descent = Descent(model, stream, options)
    contestants = [descent.epoch(1)] + [
        peer_steps(Peer(model), batches(model, stream, options), options, chances)
        for chances in (None, torch.tensor(descent.chances, dtype=torch.float32))
    ]
    seconds = np.zeros(3)
    for _, (i, contestant) in itertools.product(range(ROUNDS), enumerate(contestants)):
        time.sleep(PAUSE)
        next(contestant)  # wakes its threads
        start = clock()
        for _ in range(steps // ROUNDS):
            next(contestant)
        seconds[i] += clock() - start
    contestants[0].close()  # which stops our workers
    return seconds / (steps // ROUNDS * ROUNDS)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(CEILINGS))
    parser.add_argument("--steps", type=int, default=200, choices=range(ROUNDS, 1001), metavar="N", help="default: 200")
    parser.add_argument("--threads", type=int, default=os.cpu_count(), help="with 1, CPU time is taken (default: all)")
    arguments = parser.parse_args()
    if unknown := set(arguments.rows) - CEILINGS.keys():
        parser.error(f"there is no row {unknown.pop()}; choose from {', '.join(CEILINGS)}")
    torch.set_num_threads(arguments.threads)
    threadpool_limits(arguments.threads)
    text = READERS["ptb"](arguments.data / "ptb" / "train.txt")

    print(f"NumPy {np.__version__}, PyTorch {torch.__version__}, {arguments.threads} thread(s)\n")
    print("| Row | minigrad, ms | PyTorch, ms | Ratio | Ceiling | PyTorch with sampling, ms | Ratio |")
    print("|---" * 7 + "|", flush=True)
    held = []
    for name in arguments.rows or CEILINGS:
        ours, full, sampled = 1000 * measure(name, text, arguments.steps, alone=arguments.threads == 1)
        held.append(ours / full <= CEILINGS[name])
        ceiling = f"{CEILINGS[name]}{'' if held[-1] else ' MISSED'}"
        cells = f"{ours:.1f} | {full:.1f} | {ours / full:.2f} | {ceiling} | {sampled:.1f} | {ours / sampled:.2f}"
        print(f"| {name} | {cells} |", flush=True)
    return 0 if all(held) else 1


if __name__ == "__main__":
    sys.exit(main())
