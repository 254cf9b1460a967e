"""The Gibbs samplers. Each has a state, a log joint density and a kernel."""
