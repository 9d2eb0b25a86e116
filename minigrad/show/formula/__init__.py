"""Formula trees, the tracer that builds them, and their printers."""
