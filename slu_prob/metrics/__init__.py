"""Metrics of parses against labelled records, with bootstrap intervals."""
