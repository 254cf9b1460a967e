"""Left-to-right parsing by decision trees: derivations, their probabilities, and beam search."""
