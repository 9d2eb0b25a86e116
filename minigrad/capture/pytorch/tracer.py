"""PyTorch code runs on its own tensors, and a TorchFunctionMode shows us each call as it was typed."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from types import FrameType, SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from ...core import GraphError, Op, Tensor, Value
from ...modes import Group, current, switched
from ...nested import leaves
from ..arrays import Found, RecordedArray, agree, is_float, node_in
from ..tracing import Tracer
from ..translation import Function, as_tensor, is_in_graph, swapped
from ..undoing import Undo
from ..variables import Attribute, Keys, spelled
from .calls import Call, as_array, tensors_in

detach = Op("detach", np.array, None)
_TO_NUMBERS = ("item", "float", "numpy", "array")


class PyTorchTracer(Tracer, TorchFunctionMode):
    def __init__(self, undo: Undo, tracks_all: bool) -> None:
        super().__init__(undo)
        self.arrays: dict[int, tuple[torch.Tensor, Any]] = {}  # by id: a RecordedArray for floats, or else an array
        self.found: dict[Found, torch.Tensor] = {}
        self.items: dict[int, tuple[Any, torch.Tensor, Tensor]] = {}  # by id, what loss.item() or x.numpy() gave
        self.tracks_all = tracks_all  # or only what requires a gradient
        self.is_aside = False
        undo.callback(torch.set_rng_state, torch.get_rng_state())

    def run(self, f: Function, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        call_module, apply = torch.nn.Module.__call__, vars(torch.autograd.Function)["apply"].__func__
        modules: dict[int, SimpleNamespace] = {}  # all that a group needs to know of each

        def in_group(module: torch.nn.Module, /, *args: Any, **kwargs: Any) -> Any:
            ours = modules.setdefault(id(module), SimpleNamespace(parameters=partial(self.leaves_in, module)))
            with switched(group=Group(type(module).__name__, current().group, ours)):
                return call_module(module, *args, **kwargs)

        def users_op(cls: type, *args: Any, **kwargs: Any) -> Any:
            def function(*args: Any, **kwargs: Any) -> Any:
                return apply(cls, *args, **kwargs)

            function.__name__ = cls.__name__
            return self.__torch_function__(function, (), args, kwargs)

        with Undo() as undo, self:
            undo.replace(torch.nn.Module, "__call__", in_group)
            undo.replace(torch.autograd.Function, "apply", classmethod(users_op))  # the mode is not shown these
            result = super().run(f, args, kwargs)
        self.leaves = list(self.found)
        self.compare(result)
        return result

    @contextmanager
    def aside(self) -> Iterator[None]:
        """What we ask of PyTorch ourselves is not recorded."""
        before, self.is_aside = self.is_aside, True
        try:
            yield
        finally:
            self.is_aside = before

    def on_call(self, frame: FrameType, event: str, arg: Any) -> Any:
        return None if self.is_aside else super().on_call(frame, event, arg)

    # The tensors

    def leaves_in(self, module: torch.nn.Module) -> list[Found]:
        own = {id(p) for p in module.parameters()}
        return [leaf for leaf, t in self.found.items() if id(t) in own]

    def meet(self, value: Any, keys: Keys, is_made: bool) -> Any:
        if isinstance(value, torch.Generator):
            self.undo.callback(value.set_state, value.get_state())
        elif isinstance(value, torch.Tensor):
            with self.aside():
                array = self.array_of(value, keys, is_made)
            if not isinstance(array, RecordedArray):
                self.known.setdefault(id(array), spelled(keys, str))
                self.undo.kept[id(array)] = array  # so that no other array gets its id
        return super().meet(value, keys, is_made)

    def node_of(self, value: Any) -> Tensor | None:
        if id(value) in self.items:
            node = self.items[id(value)][2]
            return node if agree(node, value, 1e-4) else None  # NumPy may have changed it
        if not isinstance(value, torch.Tensor) or id(value) not in self.arrays:
            return None
        with self.aside():
            return node_in(self.array_of(value))

    def result_of(self, value: Any) -> Tensor | None:
        if isinstance(value, torch.Tensor) and value.is_floating_point():
            return self.node_of(value) if id(value) in self.arrays else Tensor(as_array(value), requires_grad=False)
        return self.node_of(value) if id(value) in self.items else super().result_of(value)

    def array_of(self, t: torch.Tensor, keys: Keys = (), is_made: bool = True) -> Any:
        """What stands for a tensor now."""
        real, array = as_array(t), self.arrays.get(id(t), (t, None))[1]
        if array is None:
            self.keep(t)
        if not t.is_floating_point():
            if array is None or not np.array_equal(np.asarray(array), real):
                self.arrays[id(t)] = t, real
            return self.arrays[id(t)][1]
        if array is None and is_made and not t.is_leaf:
            raise self.report.error(_UNSEEN)
        if array is None or self.needs_new_leaf(t, array):
            olds = [] if array is None else [x for x in self.found if self.found[x] is t]
            leaf = Found(real, olds[-1].keys, olds[-1].is_made) if olds else Found(real, keys, is_made)
            self.found[leaf], leaf.requires_grad = t, self.tracks_all
            self.arrays[id(t)] = t, (array := RecordedArray(self.report, real, leaf, leaf.is_made))
        if self.found.get(array._node) is t and t.requires_grad:
            array._node.requires_grad = True
        return array

    def needs_new_leaf(self, t: torch.Tensor, array: RecordedArray) -> bool:
        """It has been updated, or given other data, or turned into a weight."""
        if array._value.ctypes.data != as_array(t).ctypes.data:
            return True
        if self.found.get(array._node) is t:
            return not agree(array._node, as_array(t), 0)
        return t.requires_grad and t.is_leaf

    def keep(self, t: torch.Tensor) -> None:
        """Have the tensor put back as it is now."""
        self.undo.keep(as_array(t))
        self.undo.callback(setattr, t, "data", t.data)
        if t.is_leaf:
            self.undo.callback(_restore, t, t.requires_grad, t.grad)
            t.grad = None if t.grad is None else t.grad.clone()  # backward() adds to it in place

    def give_names(self) -> None:
        """As named_parameters has them: fc1.weight. The module's variable stays in front where others need that."""
        super().give_names()
        held = [x for x in self.found if len(x.keys) > 1 and isinstance(x.keys[-1], Attribute)]
        paths = Counter(keys[1:] for keys in {x.keys for x in held})
        is_alone = len({x.keys[0] for x in held if x.requires_grad}) == 1
        for x in held:
            is_clear = paths[x.keys[1:]] == 1 and isinstance(x.keys[1], str) and (is_alone or len(x.keys) > 2)
            x.name = ".".join(map(str, x.keys[1:] if is_clear else x.keys))

    # The calls

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if self.is_aside:
            return function(*args, **kwargs)
        with self.aside():
            if isinstance(out := kwargs.get("out"), torch.Tensor):
                result = self.follow(Call(function, args, {key: x for key, x in kwargs.items() if key != "out"}))
                return self.follow(Call(torch.Tensor.copy_, [out.resize_as_(result), result], {}))
            return self.follow(Call(function, args, kwargs))

    def follow(self, call: Call) -> Any:
        args, kwargs = call.arguments
        if call.name == "backward":  # so that `compare` can go through it again
            kwargs["retain_graph"] = True
        known = {id(t) for t in call.tensors if id(t) in self.arrays or t.requires_grad}
        if call.reads_no_values or not (known or (call.in_place and call.tensors)):
            return call.function(*args, **kwargs)
        arrays = [self.array_of(t) if call.in_place or id(t) in known else as_array(t) for t in call.tensors]
        if call.in_place:
            return self.write(call, arrays)
        before = [as_tensor(x) for x in arrays]  # batch_norm, for one, is about to change its running statistics
        result, first = call.function(*args, **kwargs), arrays[0]
        if not (outputs := tensors_in(result)):
            if isinstance(first, RecordedArray) and call.name in _TO_NUMBERS and is_float(result):
                self.items[id(result)] = result, call.tensors[0], first.as_node()
            elif is_in_graph(first) and call.name in ("bool", "item") and not isinstance(first, RecordedArray):
                first.tolist()  # so the graph knows of the branch
        elif any(map(is_in_graph, arrays)) and not any(result is t for t in call.tensors):
            operands = self.operands(call, before, any(t.requires_grad for t in outputs))
            for t, node in zip(outputs, call.nodes(operands, outputs)):
                self.set(t, node)
                if isinstance(first, RecordedArray) and np.may_share_memory(as_array(t), first._value):
                    is_slice = call.name == "getitem" and len(call.tensors) == 1
                    self.arrays[id(t)][1]._look_at(first, args[1] if is_slice else None)
        elif call.name in ("view", "reshape", "flatten") and (name := self.known.get(id(first))):
            self.known[id(self.array_of(result))] = f"{name}.reshape({','.join(map(str, result.shape))})"
        return result

    def operands(self, call: Call, arrays: list[Any], is_differentiated: bool) -> list[Value]:
        """PyTorch sends no gradient into what was detached, or was computed under no_grad."""
        nodes = [as_tensor(x) for x in arrays]
        for i, (t, x) in enumerate(zip(call.tensors, nodes)):
            if is_differentiated and not t.requires_grad and isinstance(x, Tensor) and x.requires_grad:
                nodes[i] = detach(x)
        return nodes

    def set(self, t: torch.Tensor, node: Value) -> None:
        if t.is_floating_point() and isinstance(node := node_in(node), Tensor):
            self.arrays[id(t)] = t, RecordedArray(self.report, as_array(t), node)
        elif not t.is_floating_point() and is_in_graph(node):
            self.arrays[id(t)] = t, node

    def write(self, call: Call, arrays: list[Any]) -> Any:
        """A call that changes its first argument: x += y, x[i] = y, relu(x, inplace=True)."""
        (args, kwargs), t, target = call.arguments, call.tensors[0], arrays[0]
        is_filled = isinstance(target, RecordedArray) and target._owner()._is_new
        others = [x for x in arrays[1:] if isinstance(x, RecordedArray) or (is_in_graph(x) and not is_filled)]
        if not isinstance(target, RecordedArray) or (t.requires_grad and t.is_leaf) or (is_filled and not others):
            return call.function(*args, **kwargs)  # array_of will find new values, and make a new leaf
        old = target._before_writing()
        is_differentiated = torch.is_grad_enabled() and any(x.requires_grad for x in call.tensors)
        operands = self.operands(call, [old, *arrays[1:]], is_differentiated)
        if call.name == "setitem":
            (_, key, new), _ = swapped(call.arguments, torch.Tensor, operands)
            is_itself = getattr(arrays[-1], "_parent", None) is target and arrays[-1]._key is args[1]
        else:
            key, new, is_itself = ..., call.nodes(operands, call.again(call.tensors))[0], False
        result = call.function(*args, **kwargs)
        if as_array(t).strides != target._value.strides or t.shape != target.shape:  # as after x.unsqueeze_(0)
            self.set(t, new)
        elif not is_itself:
            target._written(key, new)
        return result

    def compare(self, result: Any) -> None:
        """Make sure that our gradients are PyTorch's."""
        returned = [self.items[id(x)][1] if id(x) in self.items else x for x in leaves(result)]
        weights = {x: t for x, t in self.found.items() if t.requires_grad and self.arrays[id(t)][1]._node is x}
        for t in [t for t in tensors_in(returned) if t.requires_grad and weights]:
            node, g = self.array_of(t)._peek(), np.random.default_rng(0).uniform(0.5, 1.5, tuple(t.shape))
            try:
                theirs = torch.autograd.grad(t, list(weights.values()), torch.tensor(g).to(t), True, allow_unused=True)
                ours = node.gradients(g.astype(node.dtype)) if node.requires_grad else {}
            except RuntimeError:  # f has updated its weights since, so neither can say
                continue
            pairs = {x: (ours.get(x, 0), 0 if d is None else as_array(d.to_dense())) for x, d in zip(weights, theirs)}
            scale = max(np.nanmax(np.abs(grad), initial=0) for _, grad in pairs.values())
            for x, (a, b) in pairs.items():
                if np.any(np.abs(a - b) > 10 * np.finfo(x.dtype).eps ** 0.5 * scale + 100 * np.finfo(x.dtype).eps):
                    raise GraphError(f"PyTorch's gradient of {x.name} is not that of the recorded calls. {_CHANGED}")


def _restore(t: torch.Tensor, requires_grad: bool, grad: torch.Tensor | None) -> None:
    if not requires_grad and not t.is_leaf and t._base is None:
        t.detach_()
    if t.is_leaf:
        t.requires_grad, t.grad = requires_grad, grad


_UNSEEN = (
    "This line has a tensor that was computed where record cannot watch: by torch.autograd.grad, by compiled code, "
    "or by a Function's apply that was looked up beforehand. Use the plain module, and write MyFunction.apply(x)."
)
_CHANGED = "Does a hook change it? Or is a tensor written into under no_grad, through .data, or by max_norm=?"
