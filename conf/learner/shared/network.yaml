# The keys of every NetworkLearner.
#
# ${tuned:x} is x, unless the learner's _tuned_ table has a value for the scenario. The table is searched under
# FAMILY_SOURCE (such as split_mnist or drift_cifar10), then SOURCE, then FAMILY.
network: ${tuned:auto}
features: ${tuned:null}  # a frozen map in front of the network, such as timm:resnet18.a1_in1k
hidden_sizes: ${tuned:[400,400]}
lr: ${tuned:0.05}
optimizer: ${tuned:sgd}  # sgd, adam, adamw, rmsprop, or any {_target_: torch.optim.NAME, ...}; set lr to suit it
weight_decay: ${tuned:null}  # null is the optimiser's own: 0.01 for adamw, and otherwise 0
optimizer_momentum: ${tuned:null}  # SGD's momentum, or Adam's first beta
scheduler: ${tuned:null}  # cosine, linear, one_cycle, or any {_target_: ...}; it takes a step after each batch
iterations: ${tuned:1}
augment: ${tuned:[]}
ema_decay: ${tuned:0.0}
ema_warmup: ${tuned:false}
max_classes: ${tuned:null}
compile: false

_tuned_:
  digits: {iterations: 3}  # the stream has only 146 batches
  imbalanced_mnist: {iterations: 5, hidden_sizes: [100, 100]}  # the set-up that gives the published figures
  permuted_mnist: {hidden_sizes: [100, 100], lr: 0.1}  # as in Buzzega et al. (2020)
  folder: {features: auto, iterations: 5}
  table: {iterations: 5}
