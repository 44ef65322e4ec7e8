# Ridge regression on stored samples, which follows revised labels.
_target_: cl_lightning.learners.LedgerLearner
features: auto
revisions: ${tuned:auto}
memory_size: null

_tuned_:
  # These scenarios revise labels by design, and nobody is there to accept a proposal.
  drift:
    revisions: apply
