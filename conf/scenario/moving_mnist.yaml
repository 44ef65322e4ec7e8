# Ten subclasses move between two labels. Five tasks introduce them; in each of the other 25, the first
# subclass listed changes its label, and the second keeps the label that the first has left.
defaults:
  - custom
  - _self_

source: mnist
samples_per_task: 200
tasks:
  - {0: 0, 1: 1}
  - {2: 0, 3: 1}
  - {4: 0, 5: 1}
  - {6: 0, 7: 1}
  - {8: 0, 9: 1}
  - {3: 0, 7: 1}
  - {8: 1, 6: 0}
  - {2: 1, 3: 0}
  - {7: 0, 2: 1}
  - {4: 1, 7: 0}
  - {9: 0, 8: 1}
  - {0: 1, 9: 0}
  - {5: 0, 4: 1}
  - {6: 1, 5: 0}
  - {1: 0, 2: 1}
  - {8: 0, 0: 1}
  - {5: 1, 7: 0}
  - {2: 0, 6: 1}
  - {7: 1, 9: 0}
  - {6: 0, 7: 1}
  - {1: 1, 8: 0}
  - {0: 0, 7: 1}
  - {9: 1, 8: 0}
  - {4: 0, 9: 1}
  - {3: 1, 2: 0}
  - {5: 0, 9: 1}
  - {0: 1, 8: 0}
  - {1: 0, 9: 1}
  - {8: 1, 6: 0}
  - {3: 0, 8: 1}
