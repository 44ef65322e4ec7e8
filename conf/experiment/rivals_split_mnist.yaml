# @package _global_
# Sequential MNIST as in Table 4 of Buzzega et al. (2020): one pass, 500 exemplars, and their learning rates.
learner:
  hidden_sizes: [100, 100]
  memory_size: 500
  _tuned_:
    mnist: {lr: 0.1}  # unless the learner has a rate of its own for split_mnist

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      scenario: split_mnist
      learner: reservoir,derpp,agem
      seed: 0,1,2,3,4
