_target_: cl_lightning.learners.CURL
steps_per_task: ${tuned:20000}
batch_size: ${tuned:100}
lr: ${tuned:0.001}
hidden_sizes: ${tuned:[400,400]}
latent_size: ${tuned:32}
binary: null
max_task_samples: 20000

# The defaults are the authors', for MNIST.
_tuned_:
  # Ours, chosen on validation data.
  digits: &small {steps_per_task: 200, batch_size: 50, lr: 0.005, hidden_sizes: [128], latent_size: 8}
  gauss: *small
  drift: {steps_per_task: 1000}  # a task has 1,000 samples
