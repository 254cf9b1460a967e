"""Comparison of every kernel's results and timings on a GPU and on the CPU.

The package imports `slu_prob.inference` and no higher layer, so it needs little besides JAX.
"""
