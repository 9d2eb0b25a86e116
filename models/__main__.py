"""`python -m minigrad_models` is the `minigrad` command."""

from .cli import main

if __name__ == "__main__":
    main()
