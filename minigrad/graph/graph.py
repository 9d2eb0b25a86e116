"""One loss's graph, and what is known about it."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from ..capture import catch_up, holders, index_name, refuse_foreign
from ..core import GraphError, Tensor, Value, describe, plain
from ..core.guards import copied_from
from .idioms import Idiom, find_idioms
from .losses import LogLoss, find_losses
from .names import Names
from .repeats import Place, Repeat, Steps, find_layers
from .roles import Role, Roles, by_letter
from .wiring import Wiring


def unrelated(x: Tensor) -> GraphError:
    return GraphError(
        f"the loss does not depend on {describe(x)}. If you re-ran the notebook cell that makes it, re-run "
        "the cell that computes the loss too. Otherwise look for no_grad(), .detach() or .data on the way."
    )


class Graph(Wiring):
    """All that `root` was computed from. It changes nothing, and works out each fact when it is first asked for.

    `names` is a dict of variables, such as locals(). `weights` lists the weights, as tensors or by name.
    """

    def __init__(
        self,
        root: Tensor,
        names: Mapping[str, Any] | None = None,
        weights: Iterable[Tensor | str] | Tensor | None = None,
    ) -> None:
        if not isinstance(root, Tensor):
            refuse_foreign(root)
            raise TypeError(f"expected the loss as a Tensor, not {type(root).__name__}; leave off .data and .item()")
        if names is not None and not isinstance(names, Mapping):
            raise TypeError(f"names= takes a dict of variables, such as locals(), not {type(names).__name__}")
        catch_up()
        super().__init__(root)
        self._variables = {id(x): (name, x) for name, x in holders(names or {}) if isinstance(x, Tensor | np.ndarray)}
        self.given = {x: name for x in self.nodes if (name := x.name or self._variable_holding(x))}
        self._told, self._names = None, names
        if weights is not None:
            weights = [weights] if isinstance(weights, Tensor | str) else weights
            self._told = list(dict.fromkeys(map(self._find_weight, weights)))

    # Names

    def _variable_holding(self, x: Tensor) -> str | None:
        source = getattr(x, "source", None)
        name, value = self._variables.get(id(source() if source else x), (None, x))
        return name if value is x or np.array_equal(value.astype(x.dtype), plain(x)) else None  # unless it was refilled

    def index_name(self, node: Tensor, array: Value) -> str | None:
        """What the user called an array among the node's settings, such as y in P[rows, y]."""
        name, source = self._variables.get(id(copied_from.get(id(array))), (None, None))
        return index_name(node, array) or (name if source is not None and np.array_equal(source, array) else None)

    def find(self, x: Tensor | str) -> Tensor:
        """The node that the user means, by a tensor or by its name."""
        if isinstance(x, str):
            return self._user_names.find(x)
        if not isinstance(x, Tensor):
            raise TypeError(f"expected a Tensor of the graph or its name, not {type(x).__name__}; leave off .data")
        if x is not self.root and not self.readers.get(x):
            raise unrelated(x)
        return x

    def _find_weight(self, x: Tensor | str) -> Tensor:
        # Numbering names by step needs the weights, so a graph that has not been told them looks the name up.
        if isinstance(x, str):
            x = self._untold.find(x)
        if (weight := self.find(x)).op:
            raise ValueError(
                f"only parameters can be listed as weights, and {describe(weight)} is computed from others"
            )
        return weight

    @cached_property
    def _untold(self) -> "Graph":
        return Graph(self.root, self._names)

    @cached_property
    def _user_names(self) -> Names:
        return Names(self, [x for x in self.nodes if x in self.given or x is self.root])

    # Idioms

    @cached_property
    def idioms(self) -> dict[Tensor, Idiom]:
        """Each sigmoid, softmax and the like, by its output."""
        return find_idioms(self)

    def is_closed(self, idiom: Idiom) -> bool:
        """Whether nothing outside the idiom reads its inner nodes, so that it can be taken as one op."""
        inside = set(idiom.nodes)
        return all(reader in inside for x in idiom.nodes[:-1] for reader, _ in self.readers[x])

    @cached_property
    def losses(self) -> dict[Tensor, LogLoss]:
        """Each log loss, by its scores."""
        return find_losses(self, self.idioms)

    # Roles

    @cached_property
    def _roles(self) -> Roles:
        return Roles(self, self.idioms, self.losses.values(), self.given, self._told)

    def role(self, leaf: Tensor) -> Role:
        role = self._roles.of.get(self.original(leaf), Role())
        if role.reason == "told" or self.original(leaf) not in self._first_states:
            return role
        if not leaf.requires_grad or getattr(leaf, "origin", None) == "made":
            return Role("input", "use")
        name = self.given.get(leaf, "")  # a tracked first state may be learned, and only its name can say
        kind = by_letter(name) or by_letter(name + "0")
        return Role(kind, "letter") if kind in ("weight", "input") else Role()

    @cached_property
    def _first_states(self) -> set[Tensor | None]:
        starts = (state[0] for loop in self.loops for state in loop.states if 0 in state)
        return {self.only_leaf.get(x) for x in starts if x not in self._roles.lookups}

    @cached_property
    def weights(self) -> list[Tensor]:
        """The leaves that are known to be weights, and are not frozen."""
        if self._told is not None:
            return self._told
        return [x for x in self.nodes if x.requires_grad and self.role(x).kind == "weight"]

    @cached_property
    def unknown(self) -> list[Tensor]:
        """The leaves that may be weights or not. A view that needs to know asks the user."""
        leaves = (x for x in self.nodes if not x.op and self.original(x) not in self._roles.data)
        return [x for x in leaves if self.role(x).kind == "unknown"]

    # Time steps and layers

    @cached_property
    def _steps(self) -> Steps:
        return Steps(self, self._roles)

    @property
    def loops(self) -> list[Repeat]:
        """One for each run of time steps: each direction, stacked layer, encoder, decoder and sentence has its own."""
        return self._steps.loops

    @cached_property
    def states(self) -> set[Tensor]:
        """What each time step hands to the next, and what the first step starts from."""
        return {x for loop in self.loops for state in loop.states for x in state.values()}

    def step(self, x: Tensor) -> Place | None:
        return self._steps.places.get(x)

    def line(self, x: Tensor) -> int:
        """Equal for nodes that the same op made from the same weights, at other steps or for other examples."""
        return self._steps.line[x]

    @cached_property
    def layers(self) -> list[Repeat]:
        """One for each run of layers that have the same equations and weights of their own."""
        return find_layers(self, self._roles)

    @cached_property
    def _layer_of(self) -> dict[Tensor, Place]:
        return {x: Place(run, number) for run in self.layers for line in run.lines for number, x in line.items()}

    def layer(self, x: Tensor) -> Place | None:
        return self._layer_of.get(x)
