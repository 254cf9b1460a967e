"""JAX on arrays: recursions, Gibbs kernels and optimisers. Importing it has no side effects."""
