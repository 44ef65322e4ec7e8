"""CloGAN (Rios and Itti, 2019): closed-loop generative replay, helped by a few real samples."""

from cl_lightning.learners.clogan._closed_loop import CloGAN

__all__ = ["CloGAN"]
