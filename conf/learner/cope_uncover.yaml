defaults:
  - cope
  - _self_

_target_: cl_lightning.learners.CoPEUncover
space: ${tuned:auto}
relabel: true
rehearsals: 100
window: 300
min_evidence: 8
max_separability: 0.72
max_blur: 0.21

_tuned_:
  # Chosen on validation data. A revision can leave a label with a few dozen exemplars, which need the crops.
  drift_mnist:
    lr: 0.03
    temperature: 0.5
    momentum: 0.9
    iterations: 3
    replay_batch_size: 50
    augment: [crop]
    ema_decay: 0.95
    hidden_sizes: [256, 256]
