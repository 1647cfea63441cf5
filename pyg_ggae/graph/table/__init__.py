"""The table of nearest nodes, `Geodesics`, which the loss and the loader share."""
