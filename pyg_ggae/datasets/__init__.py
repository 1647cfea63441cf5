"""Data sets with a known geometry."""

from pyg_ggae.datasets.swiss_roll import SwissRoll

__all__ = ["SwissRoll"]
