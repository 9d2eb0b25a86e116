"""Ways to see a gradient: derivations, drawings and the step-through page."""
