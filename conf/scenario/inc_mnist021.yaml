# The first label comes to include a subclass of the second.
defaults:
  - custom
  - _self_

source: mnist
tasks:
  - {0: 0, 1: 1}
  - {2: 1, 1: 0}
