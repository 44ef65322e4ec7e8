# The first label comes to include a subclass of the second.
defaults:
  - custom
  - _self_

source: mnist
tasks:
  - {1: 0, 7: 1}
  - {9: 1, 7: 0}
