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
max_blur: ${tuned:0.21}

_tuned_:
  # Chosen on MNIST validation data. A revision can leave a label with a few dozen exemplars, which are too
  # few to learn from as pixels, and which only noise keeps from being learned by heart.
  drift_mnist: &drift
    features: edges
    augment: [noise]
    hidden_sizes: [256]
    lr: 0.1
    iterations: 3
    temperature: 0.5
    momentum: 0.9
    replay_batch_size: 30
    ema_decay: 0.95
    ema_warmup: true
  drift_fashion_mnist: *drift
  drift_cifar10:
    <<: *drift
    features: {name: whitened_patches, filters: 128, kernel_size: 5, grid: 3}
    max_blur: 0.35
  # Your own data.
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
    max_blur: 0.35  # kinds of photos overlap more than digits do
