# CoPE with what is usual in replay today: more replay, augmentation and averaged weights.
defaults:
  - cope
  - _self_

replay_batch_size: ${tuned:30}
ema_decay: ${tuned:0.995}

_tuned_:
  cifar10: {augment: [crop, flip]}
  cifar100: {augment: [crop, flip]}
  digits: {ema_decay: 0.9}
