defaults:
  - moving_mnist
  - _self_

source: cifar10
