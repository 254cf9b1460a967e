"""The semi-Markov conditional random field."""
