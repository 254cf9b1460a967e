"""English word lists, one module per subject.

Stored models depend on the lists that define features, so a changed list can change predictions.
"""
