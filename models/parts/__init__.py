"""What the models are built from: weights, recurrent cells and the smoothing of counts."""
