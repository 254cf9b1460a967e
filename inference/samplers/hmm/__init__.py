"""The blocked Gibbs sampler of the HMM with hierarchical Dirichlet priors."""
