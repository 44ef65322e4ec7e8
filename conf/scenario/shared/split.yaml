defaults:
  - stream
  - _self_

_target_: cl_lightning.scenarios.SplitScenario
_family_: split
source: ???
download: true
classes_per_task: 2
class_order: null
