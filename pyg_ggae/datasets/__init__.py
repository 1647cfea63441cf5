"""Data sets with a known geometry. Each holds one graph, and gives its true ``distances()``.

A ``transform`` is applied on each access, as in any PyG data set.
"""

from pyg_ggae.datasets.dsprites import DSprites
from pyg_ggae.datasets.mnist import StretchedMNIST
from pyg_ggae.datasets.robot_arm import RobotArm
from pyg_ggae.datasets.rotations import COIL20, RotatingMNIST
from pyg_ggae.datasets.swiss_roll import SwissRoll

__all__ = ["COIL20", "DSprites", "RobotArm", "RotatingMNIST", "StretchedMNIST", "SwissRoll"]
