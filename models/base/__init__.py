"""What all models share: their interface, their answers and their file."""
