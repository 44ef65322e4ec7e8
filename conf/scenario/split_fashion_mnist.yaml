defaults:
  - shared/split@_here_
  - _self_

source: fashion_mnist
