"""The tour's first part: the two-weight neuron, its gradient, and one step downhill."""

import minigrad as mg

from ... import neuron

RATE = 0.1


class FirstStep:
    def __init__(self) -> None:
        net = neuron()
        self.L = net.L
        self.derivation = mg.explain(net.L, net.w1)
        net.L.backward()
        after = neuron(w1=net.w1.data - RATE * net.w1.grad, w2=net.w2.data - RATE * net.w2.grad)
        self.network = (
            "b = w₁·x,  h = tanh b,  a = w₂·h,  o = tanh a,  L = ½(y − o)²\n"
            f"at w₁ = {net.w1:g}, w₂ = {net.w2:g}, x = {net.x:g}, y = {net.y:g}"
        ).replace("-", "−")
        self.outcome = f"A step against the gradient, with η = {RATE}, takes L from {net.L:.4f} to {after.L:.4f}."
