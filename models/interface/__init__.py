"""What every model has in common: the methods that users call, and the answers that they get."""
