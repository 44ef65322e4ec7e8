"""The learners, and the base classes for writing more."""

from cl_lightning.learners.base import Learner, Step
from cl_lightning.learners.clogan import CloGAN
from cl_lightning.learners.cn_dpm import CNDPM
from cl_lightning.learners.cope import CoPE
from cl_lightning.learners.cope_uncover import CoPEUncover
from cl_lightning.learners.curl import CURL
from cl_lightning.learners.ensemble import Ensemble, Ensgendel, EnsgendelPlus
from cl_lightning.learners.er_ace import ERACE
from cl_lightning.learners.finetune import Finetune
from cl_lightning.learners.gdm import GDM
from cl_lightning.learners.gem import GEM
from cl_lightning.learners.gss import GSS
from cl_lightning.learners.icarl import ICaRL
from cl_lightning.learners.mir import MIR
from cl_lightning.learners.network import NetworkLearner
from cl_lightning.learners.ppp import ppp_loss
from cl_lightning.learners.replay import ReplayLearner
from cl_lightning.learners.reservoir import CoPECE, Reservoir
from cl_lightning.learners.slda import SLDA
from cl_lightning.learners.uncovering import Uncovering

__all__ = [
    "CNDPM",
    "CURL",
    "ERACE",
    "GDM",
    "GEM",
    "GSS",
    "MIR",
    "SLDA",
    "CloGAN",
    "CoPE",
    "CoPECE",
    "CoPEUncover",
    "Ensemble",
    "Ensgendel",
    "EnsgendelPlus",
    "Finetune",
    "ICaRL",
    "Learner",
    "NetworkLearner",
    "ReplayLearner",
    "Reservoir",
    "Step",
    "Uncovering",
    "ppp_loss",
]
