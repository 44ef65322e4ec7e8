"""The Hydra configs, installed as `cl_lightning.conf`."""
