# The control: two subclasses, told apart in one task.
defaults:
  - custom
  - _self_

source: mnist
tasks:
  - {0: 0, 1: 1}
