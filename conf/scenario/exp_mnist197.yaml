# The first label expands by a new subclass.
defaults:
  - custom
  - _self_

source: mnist
tasks:
  - {1: 0}
  - {9: 1, 7: 0}
