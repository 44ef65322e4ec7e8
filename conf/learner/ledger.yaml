# Ridge regression on stored samples, which follows revised labels. It has no tuned values.
_target_: cl_lightning.learners.LedgerLearner
features: auto
revisions: apply
memory_size: null
