"""The Bayesian second-order hidden Markov tagger."""
