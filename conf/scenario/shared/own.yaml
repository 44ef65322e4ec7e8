# The keys of the scenarios that read your own files.
defaults:
  - stream
  - _self_

path: ???
test: null  # test data of the same kind
holdout: null  # without test data: the share that the learner last had, or else 0.2
skip_bad: false
max_labels: null  # 2,000
num_tasks: null  # split the labels into this many tasks
first_task_classes: null  # with num_tasks: the labels in the first task; the other tasks share the rest
class_order: null  # with num_tasks: a list of labels, or random; by default they are sorted
