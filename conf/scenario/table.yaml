defaults:
  - shared/own@_here_
  - _self_
  - override /learner@_global_.learner: ledger

_target_: cl_lightning.scenarios.TableScenario
_family_: table
label: null  # the column that the learner last had, or else "label"
task: null
time: null
time_format: null
ignore: []
categorical: []
numeric: []
text: []
dates: []
text_model: auto
header: null
decimal: auto  # or point, or comma
date_order: auto  # or day_first, or month_first
encoding: null
layout: auto  # for a folder of texts
