"""What a recorded tensor is called: W1 for params["W1"] or self.W1, unless two would then have one name."""

from collections import defaultdict

from .tracing import Tracer
from .variables import Keys, is_variable, spelled


def give_names(tracer: Tracer) -> None:
    places = {x: x.keys for x in tracer.leaves if x.keys}
    users = defaultdict(set)  # for each name, the places that could have it
    for keys in places.values():
        for name in _endings(keys):
            users[name].add(keys)
    held = defaultdict(set)  # by each plain variable, at any time
    for step in tracer.assignments:
        if len(step.keys) == 1 and step.kind != "returned" and is_variable(step.name):
            held[step.name].add(step.tensor)
    unpacked = {x: name for name, (x, *others) in reversed(held.items()) if not others and name not in users}
    for x, keys in places.items():
        if x in unpacked and not _is_word(keys[-1]):  # as in `W, b = params`
            x.name = unpacked[x]
        else:
            x.name = next((name for name in _endings(keys) if len(users[name]) == 1), spelled(keys, str))
    for x, name in tracer.names_in_modules().items():
        x.name = name
    for node, (_, keys) in tracer.best.items():
        names = [name for name in _endings(keys) if name not in users or len(keys) == 1]
        if node.name is None and names and not names[0].startswith("return"):
            node.name = names[0]


def _endings(keys: Keys) -> list[str]:
    """W, layers[0].W and self.layers[0].W."""
    return [spelled(keys[i:], str) for i in reversed(range(len(keys))) if i == 0 or _is_word(keys[i])]


def _is_word(key: object) -> bool:
    return isinstance(key, str) and key.isidentifier()
