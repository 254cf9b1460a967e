"""Linear-chain and semi-Markov recursions, beam search and n-gram scoring."""
