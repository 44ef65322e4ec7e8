# TensorBoard, in the run folder's logs/. Needs the tensorboard extra.
_target_: pytorch_lightning.loggers.TensorBoardLogger
name: logs
version: 0
default_hp_metric: false
