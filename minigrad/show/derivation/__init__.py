"""The graph cut into equations, and the chain rule over them."""
