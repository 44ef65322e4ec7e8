defaults:
  - shared/own@_here_
  - _self_
  - override /learner@_global_.learner: cope_uncover

_target_: cl_lightning.scenarios.FolderScenario
_family_: folder
layout: auto  # what the top folders are: labels or tasks; or list, for a table of the labels
label: null
image_size: null
workers: null
