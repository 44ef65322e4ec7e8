_target_: cl_lightning.learners.GDM
features: ${tuned:identity}  # a name, or a mapping of a name and its options
epochs: ${tuned:80}
replay_epochs: ${tuned:1}
winner_lr: 0.2
neighbour_lr: 0.001
episodic_threshold: 0.95
semantic_threshold: 0.9
max_nodes: ${tuned:null}
max_edge_age: null
max_task_samples: 2000

_tuned_:
  # In place of the paper's VGG.
  mnist: &pretrained
    features: {name: "timm:resnet18.a1_in1k", side: 32}
  fashion_mnist: *pretrained
  cifar10: &photos
    features: {name: "timm:resnet18.a1_in1k", side: 64}
  cifar100: *photos
  # Ours, chosen on validation data.
  digits: {epochs: 10, max_nodes: 2000}
