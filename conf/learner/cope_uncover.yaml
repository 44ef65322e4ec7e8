defaults:
  - cope
  - _self_

_target_: cl_lightning.learners.CoPEUncover
space: ${tuned:auto}
relabel: true
rehearsals: 100
window: 300
min_evidence: 8
max_separability: 0.72
max_blur: 0.21
