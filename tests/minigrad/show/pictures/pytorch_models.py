"""Models as a lecturer writes them in PyTorch. Each takes word ids, with or without a batch."""

from functools import partial

import torch
from torch import nn
from torch.nn import functional as F


class ResidualMLP(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.head = nn.Linear(5, 6), nn.Linear(6, 3)
        self.blocks = nn.ModuleList(nn.Sequential(nn.Linear(6, 8), nn.ReLU(), nn.Linear(8, 6)) for _ in range(2))

    def forward(self, ids, target):
        features = ids.float()
        h = self.first(features)
        for block in self.blocks:
            h = h + block(h)
        return F.cross_entropy(self.head(h), target)


class SkipGram(nn.Module):
    def __init__(self):
        super().__init__()
        self.inside, self.outside = nn.Embedding(9, 4), nn.Embedding(9, 4)

    def forward(self, ids, target):
        centre, context, noise = self.inside(ids[..., 0]), self.outside(target), self.outside(ids[..., 1:])
        good = (centre * context).sum(-1)
        bad = (noise @ centre.unsqueeze(-1)).squeeze(-1)
        return -(F.logsigmoid(good) + F.logsigmoid(-bad).sum(-1)).mean()


class TextCNN(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.conv, self.head = nn.Embedding(9, 4), nn.Conv1d(4, 6, 2), nn.Linear(6, 3)

    def forward(self, ids, target):
        maps = F.relu(self.conv(self.embed(ids).transpose(-1, -2)))
        pooled = maps.max(dim=-1).values
        return F.cross_entropy(self.head(pooled), target)


class TwoWidthsCNN(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Embedding(9, 4), nn.Linear(6, 3)
        self.pairs, self.triples = nn.Conv1d(4, 3, 2), nn.Conv1d(4, 3, 3)

    def forward(self, ids, target):
        x = self.embed(ids).mT
        pooled = F.max_pool1d(self.pairs(x).relu(), 4), F.adaptive_max_pool1d(self.triples(x).relu(), 1)
        return F.cross_entropy(self.head(torch.cat(pooled, -2).squeeze(-1)), target)


class Bahdanau(nn.Module):
    def __init__(self):
        super().__init__()
        self.source, self.embed = nn.Embedding(9, 4), nn.Embedding(9, 4)
        self.encoder, self.decoder = nn.RNN(4, 5, batch_first=True), nn.RNNCell(9, 5)
        self.query, self.key, self.v, self.head = nn.Linear(5, 3), nn.Linear(5, 3), nn.Linear(3, 1), nn.Linear(5, 9)

    def forward(self, ids, target):
        states, last = self.encoder(self.source(ids[..., :3]))
        s, loss = last[0], 0
        for t in (3, 4):
            alpha = torch.softmax(self.v(torch.tanh(self.query(s).unsqueeze(-2) + self.key(states))), dim=-2)
            context = (alpha * states).sum(-2)
            s = self.decoder(torch.cat([self.embed(ids[..., t - 1]), context], -1), s)
            loss = loss + F.cross_entropy(self.head(s), ids[..., t])
        return loss


class GRU(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.gru, self.head = nn.Embedding(9, 4), nn.GRU(4, 5, batch_first=True), nn.Linear(5, 3)

    def forward(self, ids, target):
        states, _ = self.gru(self.embed(ids[..., :4]))
        return F.cross_entropy(self.head(states[..., -1, :]), target)


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Embedding(9, 4), nn.Linear(10, 3)
        self.rnn = nn.RNN(4, 5, batch_first=True, bidirectional=True)

    def forward(self, ids, target):
        states, _ = self.rnn(self.embed(ids[..., :4]))
        return F.cross_entropy(self.head(states).reshape(-1, 3), (ids[..., :4] % 3).reshape(-1))


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.position, self.head = nn.Embedding(9, 8), nn.Embedding(5, 8), nn.Linear(8, 3)
        layer = nn.TransformerEncoderLayer(8, 2, 12, dropout=0.0, batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)

    def forward(self, ids, target):
        states = self.encoder(self.embed(ids) + self.position(torch.arange(5)))
        return F.cross_entropy(self.head(states.mean(-2)), target)


def attentions(model):
    """What each of its attention layers makes of one example's arrays."""

    def additive(s, states):
        scores = model.v(torch.tanh(model.query(s) + model.key(states)))
        return torch.softmax(scores[:, 0], 0) @ states

    def heads(layer, x):
        q, k, v = F.linear(x, layer.in_proj_weight, layer.in_proj_bias).reshape(-1, 3, 2, 4).permute(1, 2, 0, 3)
        return F.scaled_dot_product_attention(q, k, v).transpose(0, 1).flatten(1)

    def on_arrays(f, *arrays):
        return f(*(torch.tensor(x, dtype=torch.float32) for x in arrays)).detach().numpy()

    layers = [partial(heads, x) for x in model.modules() if isinstance(x, nn.MultiheadAttention)]
    return [partial(on_arrays, f) for f in layers or [additive]]


def example(batch):
    ids, target = torch.tensor([[1, 4, 2, 7, 5], [3, 3, 8, 0, 6]]), torch.tensor([2, 0])
    return (ids, target) if batch else (ids[0], target[0])
