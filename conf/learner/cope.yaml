defaults:
  - shared/replay@_here_
  - _self_

_target_: cl_lightning.learners.CoPE
lr: ${tuned:0.01}
momentum: ${tuned:0.99}
temperature: ${tuned:0.1}
embedding_size: ${tuned:null}
pseudo_prototypes: true
attractor: true
repellor: true
unit_prototypes: false

_tuned_:
  # The authors' values.
  cifar10: {lr: 0.005}
  cifar100: {lr: 0.005, iterations: 5, temperature: 0.05, momentum: 0.9}
  imbalanced_mnist: {lr: 0.05, iterations: 5, embedding_size: 64}
  imbalanced_cifar10: {lr: 0.05, iterations: 5, embedding_size: 128}
  imbalanced_cifar100: {lr: 0.05}
  folder: {lr: 0.05, momentum: 0.5, temperature: 0.3}
  table: {lr: 0.05, momentum: 0.5, temperature: 0.7}
