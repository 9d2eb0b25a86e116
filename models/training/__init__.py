"""One training loop for every model. Read train.py, then epochs.py, then descent.py."""
