# The keys of every ReplayLearner, and the memory sizes of the benchmarks.
defaults:
  - network
  - _self_

memory_size: ${tuned:1000}
replay_batch_size: ${tuned:null}

_tuned_:
  split_digits: {memory_size: 200}
  split_mnist: {memory_size: 2000}
  split_fashion_mnist: {memory_size: 2000}
  imbalanced_mnist: {memory_size: 300}
  cifar100: {memory_size: 5000}
  drift: {memory_size: 600}
