"""The terms of the loss, each written once, in torch."""
