"""Devices, shape buckets, compilation, numerics and random variates."""
