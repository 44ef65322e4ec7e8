format: 1
seed: 0
data_dir: null
init_from: null
rename: null
remove: null
max_drop: null
threads: 1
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
learner:
  _name_: reservoir
  network: auto
  features: null
  hidden_sizes:
  - 8
  lr: 0.05
  iterations: 5
  augment: []
  ema_decay: 0.0
  max_classes: null
  compile: false
  memory_size: 20
  replay_batch_size: null
  _target_: cl_lightning.learners.Reservoir
scenario:
  _name_: table
  batch_size: 10
  paradigm: class
  samples_per_task: null
  validation: 0.0
  epochs: 1
  shuffle: true
  iid: false
  blur: 0.0
  label_noise: 0.0
  ramp: 0
  rotation: 0.0
  tracked: null
  path: table.csv
  test: null
  holdout: null
  skip_bad: false
  max_labels: null
  _target_: cl_lightning.scenarios.TableScenario
  _family_: table
  label: null
  task: null
  time: null
  time_format: null
  ignore: []
  categorical:
  - zone
  decimal: auto
  encoding: null
trainer:
  accelerator: cpu
  devices: 1
  num_nodes: 1
  strategy: auto
  precision: 32-true
  max_steps: 3
  log_every_n_steps: 50
  enable_progress_bar: true
logger: {}
