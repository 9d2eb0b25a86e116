"""`minigrad tour`: its text, its comparison of four models, and its page."""
