"""Finding wrong gradients: against finite differences, against a hand derivation, and on random inputs."""
