"""CN-DPM (Lee et al., 2020): a Dirichlet process mixture of neural experts."""

from cl_lightning.learners.cn_dpm._mixture import CNDPM

__all__ = ["CNDPM"]
