# @package _global_
# Split-MNIST as in Table 4 of Prabhu et al. (2020): 500 exemplars, and one training at the end.
learner:
  memory_size: 500
  after_each_task: false
evaluator:
  at_task_end: false

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      scenario: split_mnist
      learner: gdumb
      seed: 0,1,2,3,4
