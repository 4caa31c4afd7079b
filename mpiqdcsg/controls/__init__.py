"""Small parts that change what an algorithm sees or does, without its knowledge."""

from mpiqdcsg.controls.averaging import GlobalAveraging
from mpiqdcsg.controls.control import Control, around, seeing
from mpiqdcsg.controls.nudges import ConsensusNoise, LocalSteps, Momentum
from mpiqdcsg.controls.personalisation import Personalisation
from mpiqdcsg.controls.quantization import QuantizedGradients
from mpiqdcsg.controls.reshaping import Budget, StepJitter

__all__ = [
    "Budget",
    "ConsensusNoise",
    "Control",
    "GlobalAveraging",
    "LocalSteps",
    "Momentum",
    "Personalisation",
    "QuantizedGradients",
    "StepJitter",
    "around",
    "seeing",
]
