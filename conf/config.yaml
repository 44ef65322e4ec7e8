defaults:
  - _self_
  - learner: cope
  - scenario: split_digits
  - trainer: default
  - logger: none
  - experiment: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

seed: 0  # for one seed, every learner sees the same stream
data_dir: null  # where data sets are kept; by default $CL_LIGHTNING_DATA, or else ~/.cache/cl_lightning
output_dir: null  # the run folder, or a sweep's folder; by default a new dated one under runs/
resume: null  # a run folder whose interrupted run is continued exactly
init_from: null  # a run folder whose learner is trained further, with its settings, in a new folder
rename: null  # with init_from: labels to rename, as {old:new,...}
remove: null  # with init_from: labels to drop with their stored samples, as [label,...]
max_drop: null  # with init_from: fail if accuracy falls by more than this share, or a label is wiped out
objective: null  # the metric that a sweep's job returns; by default validation_accuracy, or else prequential_accuracy
best_of: null  # the folder of a tuning sweep, from which the learner takes its best setting on this scenario
trust: false  # with resume, init_from or best_of: execute whatever code that run names, and unpickle a River model
threads: null  # CPU threads for each process; by default one for a small network, and else one for each idle core

evaluator:
  every: null
  at_task_end: true
  concepts: seen
  labels: current
  split: test
  prequential: null
  sliding_window: 1000
  fading: 0.999
  warm_up: null
  flops: false
  window: 10
  unknown: false

checkpoint:
  every_seconds: 60
  every_steps: null
  at_task_end: true

hydra:
  output_subdir: null
  job:
    name: cl_lightning
    chdir: false
  run:
    dir: .
  sweep:
    dir: ${either:${output_dir},${sweep_folder:${trainer},${hydra.overrides.task}}}
    subdir: ${job_folder:${hydra.overrides.task}}
  callbacks:
    tally:
      _target_: cl_lightning.cli._sweep.Tally
