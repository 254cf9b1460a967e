"""Forward passes of pretrained neural networks."""
