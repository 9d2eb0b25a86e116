"""How a text reaches a model's equations: in batches to train, and one step at a time to be drawn.

Each file has the base class of one way of reading: windows, one-hots, a recurrence, or pooling.
"""
