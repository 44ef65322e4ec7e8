defaults:
  - shared/memory@_here_
  - _self_

_target_: cl_lightning.learners.GDumb
memory_passes: ${tuned:128}
memory_batch_size: ${tuned:16}
after_each_task: true

_tuned_:
  # The authors' crops. The rate stands in for their 0.05 with momentum.
  split_mnist: {lr: 0.2, augment: [crop]}
  # GDumb has a schedule of its own, so the other learners' iterations do not apply.
  digits: {memory_passes: 32, iterations: 1}
  imbalanced_mnist: {iterations: 1}
  folder: {iterations: 1}
  table: {iterations: 1}
