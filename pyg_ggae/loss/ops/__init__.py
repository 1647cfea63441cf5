"""The work on pairs of rows, as torch operators: compiled for the CPU, in torch for the rest."""
