"""The statistical decision-tree parser."""
