"""What is done with any trained model: loading it, measuring it, and looking at its embeddings."""
