"""One training loop for every model. Read train.py, then run.py, then descent.py."""
