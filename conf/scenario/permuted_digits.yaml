# A small Permuted MNIST on the bundled digits, which needs no download.
defaults:
  - permuted_mnist
  - _self_

source: digits
num_tasks: 5
batch_size: 10
