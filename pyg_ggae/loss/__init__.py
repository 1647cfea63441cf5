"""The geometry-preserving loss: one batch kernel, four estimators and a global term."""
