"""What the neural models are built from: their first weights, and the recurrent cells."""
