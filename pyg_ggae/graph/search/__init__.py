"""Shortest-path searches: bounded ones from every node, and full ones from a few."""
