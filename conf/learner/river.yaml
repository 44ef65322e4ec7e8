# Any classifier of River; by default its adaptive random forest. It needs the river extra.
_target_: cl_lightning.learners.RiverLearner
model: forest.ARFClassifier
options: null
