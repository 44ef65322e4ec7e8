defaults:
  - ensgendel
  - _self_

_target_: mine.CautiousEnsemble
min_samples: 10
