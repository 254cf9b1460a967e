"""The chain driver, and the MCMC building blocks that the samplers share."""
