"""Compiled forms of ``ops`` for the CPU. Each equals the torch code that other devices run."""
