# Lightning's CSV logger, in the run folder's logs/.
_target_: pytorch_lightning.loggers.CSVLogger
name: logs
