"""Recording PyTorch code. This folder is imported only if the user has imported PyTorch.

tracer.py   watches PyTorch's calls, and keeps a node beside each of its tensors
calls.py    one call becomes nodes: our ops if table.py has them, or else a box with PyTorch's own gradient
"""
