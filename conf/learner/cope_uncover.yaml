defaults:
  - cope
  - _self_

_target_: cl_lightning.learners.CoPEUncover
space: ${tuned:auto}
relabel: true
rehearsals: 100
min_batches: ${tuned:0}
window: 300
min_evidence: 8
max_separability: 0.72
max_blur: 0.21

_tuned_:
  # Chosen on validation data. A revision can leave a label with a few dozen exemplars, which need the crops.
  drift_mnist:
    lr: 0.03
    temperature: 0.2
    momentum: 0.9
    iterations: 3
    replay_batch_size: 50
    augment: [crop]
    ema_decay: 0.95
    hidden_sizes: [256, 256]
  # Your own data. Chosen on other tables and photos than those of benchmarks/small_data.py.
  table: &own
    lr: 0.05
    temperature: 0.7
    momentum: 0.5
    iterations: 2
    replay_batch_size: 30
    hidden_sizes: [256]
    min_batches: 150
  folder:
    <<: *own
    temperature: 0.3
