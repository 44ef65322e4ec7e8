# An upper reference, not a continual learner: 50 passes over all tasks shuffled together.
defaults:
  - finetune
  - _self_

_scenario_: {iid: true, epochs: 50}
