"""Kernels that ignore known transformations of the data (Haasdonk and Burkhardt 2008)."""

from latentzoo.kernels.custom import Continuous, Discrete
from latentzoo.kernels.definiteness import (
    Definiteness,
    SpectrumRepair,
    TriangleInequality,
    check_definiteness,
    check_triangle_inequality,
)
from latentzoo.kernels.geometric import Reflection, Rotation, Scaling, Shift
from latentzoo.kernels.kernel import InvariantKernel
from latentzoo.kernels.machines import EnclosingHypersphere, KernelNeighborsClassifier, KernelPerceptron
from latentzoo.kernels.tangent import TangentDistance
from latentzoo.kernels.warping import DynamicTimeWarping

__all__ = [
    "Continuous",
    "Definiteness",
    "Discrete",
    "DynamicTimeWarping",
    "EnclosingHypersphere",
    "InvariantKernel",
    "KernelNeighborsClassifier",
    "KernelPerceptron",
    "Reflection",
    "Rotation",
    "Scaling",
    "Shift",
    "SpectrumRepair",
    "TangentDistance",
    "TriangleInequality",
    "check_definiteness",
    "check_triangle_inequality",
]
