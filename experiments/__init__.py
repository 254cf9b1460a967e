"""Scripts that produce the figures in docs/. Run each as `python -m experiments.GROUP.NAME`."""
