"""ASR output: n-best lists, confusion networks and lattices."""
