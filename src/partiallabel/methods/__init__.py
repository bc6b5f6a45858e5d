"""The methods that train a network on candidate sets, with one class for each paper.

A method of your own needs only the two functions of `Method`. A built-in method is a subclass of
`BaseMethod`, with its name in `REGISTRY`.

In the equations, S is a row's candidate set, z is its logits, p = softmax(z), and t is its target,
a distribution over classes. `partiallabel.losses` explains the terms of the contrastive loss.
"""

from partiallabel.support.install import require_torch

require_torch(__name__)

from partiallabel.methods.alim import ALIM
from partiallabel.methods.base import BaseMethod, Batch, Method, State, Task
from partiallabel.methods.baselines import CC, EXP, LWS, MSE, PRODEN
from partiallabel.methods.crdpll import CRDPLL
from partiallabel.methods.em import EM
from partiallabel.methods.fixed import Majority, Random, Supervised, Uniform
from partiallabel.methods.papi import PaPi
from partiallabel.methods.pico import PiCO
from partiallabel.methods.pico_plus import PiCOPlus
from partiallabel.methods.records import RECORDS

REGISTRY: dict[str, type[BaseMethod]] = {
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
    "crdpll": CRDPLL,
    "papi": PaPi,
    "alim": ALIM,
    "records": RECORDS,
}

__all__ = [
    "ALIM",
    "CC",
    "CRDPLL",
    "EM",
    "EXP",
    "LWS",
    "MSE",
    "PRODEN",
    "RECORDS",
    "BaseMethod",
    "Batch",
    "Method",
    "PaPi",
    "PiCO",
    "PiCOPlus",
    "State",
    "Task",
]
