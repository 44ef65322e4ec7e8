_target_: cl_lightning.learners.CNDPM
log_alpha: ${tuned:-400.0}
short_term_size: ${tuned:500}
vae_steps: ${tuned:8000}
classifier_steps: ${tuned:2000}
vae_lr: ${tuned:0.0004}
classifier_lr: ${tuned:0.0001}
lr_decay: ${tuned:1.0}
min_responsibility: ${tuned:0.1}
network: auto
vae_widths: ${tuned:[64,16]}
classifier_widths: ${tuned:[64,16]}
latent_size: ${tuned:16}
latent_draws: ${tuned:16}
sleep_latent_draws: ${tuned:16}
variance: ${tuned:1.0}

_tuned_:
  # The authors' values, as are the defaults, which are for MNIST.
  cifar10: &photos
    log_alpha: -450.0
    short_term_size: 1000
    vae_steps: 4000
    classifier_steps: 1000
    vae_lr: 0.0002
    classifier_lr: 0.005
    lr_decay: 0.1
    min_responsibility: 0.0
    vae_widths: [32, 4]
    classifier_widths: [20, 4]
    latent_size: 64
  cifar100:
    <<: *photos
    log_alpha: -300.0
    vae_lr: 0.0001
    classifier_lr: 0.0002
    lr_decay: 0.2
  # Ours, chosen on validation data.
  digits: &small
    log_alpha: -200.0
    short_term_size: 100
    vae_steps: 100
    classifier_steps: 50
    vae_lr: 0.005
    classifier_lr: 0.005
    lr_decay: 0.2
    latent_draws: 4
    sleep_latent_draws: 1
    variance: 0.1
  gauss: *small
