"""Accuracy and calibration experiments."""
