# @package _global_
# Domain-incremental Split-MNIST as in Table 3 of van de Ven and Tolias (2018).
learner:
  optimizer: adam
  lr: 0.001
scenario:
  paradigm: domain
  class_order: random  # as in their code
  batch_size: 128
  epochs: 21  # about their 2,000 steps a task

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      scenario: split_mnist
      learner: lwf
      seed: 0,1,2,3,4
