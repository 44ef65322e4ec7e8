# Any data set of torchvision or Hugging Face, or one of your own, split into tasks by class.
defaults:
  - shared/stream@_here_
  - _self_

_target_: cl_lightning.scenarios.SplitDatasetScenario
_family_: split
dataset: ???  # torchvision:CLASS, hf:NAME, or a _target_ that makes a sequence of (x, label)
test: null  # the test data, where dataset is a _target_ that makes a single split
num_tasks: 5
first_task_classes: null  # the classes in the first task; the other tasks share the rest
class_order: null  # a list of labels or names, or random; by default the order of the labels
inputs: null  # for Hugging Face, the column of inputs; by default the only one that can be meant
label: null  # for Hugging Face, the column of labels; by default "label", or else the only ClassLabel
image_size: null  # scale and crop images to a square with this many pixels a side
train_split: train
test_split: test
text_model: auto  # what encodes texts
download: true
