"""Coordinates from the distances to a few landmark nodes."""
