# CoPE with what is usual in replay today: more replay, augmentation and averaged weights.
defaults:
  - cope
  - _self_

replay_batch_size: ${tuned:30}
ema_decay: ${tuned:0.995}
ema_warmup: true

_tuned_:
  # With the paper's rate and one iteration, the network does not keep up with augmented images.
  cifar10: {augment: [crop, flip], lr: 0.05, temperature: 0.25, iterations: 2, ema_decay: 0.99}
  cifar100: {augment: [crop, flip]}
  digits: {ema_decay: 0.9}
