# The control: two subclasses, told apart in one task.
defaults:
  - custom
  - _self_

source: mnist
tasks:
  - {1: 0, 7: 1}
