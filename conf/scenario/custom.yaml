defaults:
  - shared/stream@_here_
  - _self_

_target_: cl_lightning.scenarios.CustomScenario
_family_: drift
source: ???
download: true
tasks: ???  # for each task, subclass: label
shares: null
samples_per_task: 1000
samples_per_subclass: null
