# The first label expands by a new subclass.
defaults:
  - custom
  - _self_

source: mnist
tasks:
  - {0: 0}
  - {2: 1, 1: 0}
