defaults:
  - _self_
  - learner: cope
  - scenario: split_digits
  - trainer: default
  - logger: none
  - experiment: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

seed: 0
data_dir: null  # $CL_LIGHTNING_DATA, or else ~/.cache/cl_lightning
output_dir: null  # a new dated folder under runs/
resume: null
init_from: null
rename: null  # with init_from: {old:new,...}
remove: null  # with init_from: [label,...]
max_drop: null  # with init_from: fail if accuracy on earlier held-out data falls by more, such as 0.02
threads: null  # CPU threads for each process; by default torch's choice

evaluator:
  every: null
  at_task_end: true
  concepts: seen
  labels: current
  split: test
  prequential: false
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
    dir: ${either:${output_dir},runs/${now:%Y-%m-%d_%H-%M-%S}_sweep}
    subdir: ${job_folder:${hydra.overrides.task}}
  callbacks:
    tally:
      _target_: cl_lightning.cli._sweep.Tally
