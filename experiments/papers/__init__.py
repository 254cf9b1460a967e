"""Replications of the papers' tables and figures on public corpora."""
