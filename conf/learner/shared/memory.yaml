# A network and stored samples, with the memory sizes of the benchmarks.
defaults:
  - network
  - _self_

memory_size: ${tuned:1000}

_tuned_:
  split_digits: {memory_size: 200}
  split_mnist: {memory_size: 2000}
  split_fashion_mnist: {memory_size: 2000}
  permuted_digits: {memory_size: 200}
  permuted_mnist: {memory_size: 500}
  imbalanced_mnist: {memory_size: 300}
  cifar100: {memory_size: 5000}
  drift: {memory_size: 600}
