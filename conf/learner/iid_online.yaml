# An upper reference, not a continual learner: one pass over all tasks shuffled together.
defaults:
  - finetune
  - _self_

_scenario_: {iid: true}
