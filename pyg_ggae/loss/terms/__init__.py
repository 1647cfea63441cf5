"""One file for each term of the loss, and for each estimator of the local one."""
