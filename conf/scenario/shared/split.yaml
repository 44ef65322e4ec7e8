defaults:
  - stream
  - _self_

_target_: cl_lightning.scenarios.SplitScenario
_family_: split
source: ???
download: true
classes_per_task: 2
num_tasks: null  # if set, it decides in place of classes_per_task
first_task_classes: null  # the classes in the first task; the other tasks share the rest
class_order: null  # a list of classes, or random; by default the order of the labels
