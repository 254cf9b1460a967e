"""Optimisers: sparse AdaGrad, SCGIS, log-linear fits, variational regression and boosting."""
