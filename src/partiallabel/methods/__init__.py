"""The methods. A new one is a class that meets `Method`, and a line in the registry."""

from partiallabel.methods.base import Batch, Method, State, Task
from partiallabel.methods.baselines import CC, EXP, LWS, MSE, PRODEN
from partiallabel.methods.em import EM
from partiallabel.methods.fixed import Majority, Random, Supervised, Uniform
from partiallabel.methods.pico import PiCO
from partiallabel.methods.pico_plus import PiCOPlus

REGISTRY: dict[str, type[Method]] = {
    "pico": PiCO,
    "pico+": PiCOPlus,
    "proden": PRODEN,
    "lws": LWS,
    "cc": CC,
    "mse": MSE,
    "exp": EXP,
    "em": EM,
    "uniform": Uniform,
    "random": Random,
    "majority": Majority,
    "supervised": Supervised,
}

__all__ = [
    "CC",
    "EM",
    "EXP",
    "LWS",
    "MSE",
    "PRODEN",
    "Batch",
    "Method",
    "PiCO",
    "PiCOPlus",
    "State",
    "Task",
]
