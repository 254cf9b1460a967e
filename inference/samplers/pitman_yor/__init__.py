"""The hierarchical Pitman-Yor process, sampled over its table counts."""
