# @package _global_
# Permuted MNIST as in Table 2 of Buzzega et al. (2020). The learners bring their values for this scenario.
evaluator:
  at_task_end: false  # scoring 20 test sets after each of 20 tasks takes longer than training does

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      scenario: permuted_mnist
      learner: finetune,ewc,si,derpp
      seed: 0,1,2,3,4
