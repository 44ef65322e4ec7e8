# The keys of every Scenario.
batch_size: 10
paradigm: class
samples_per_task: null
validation: 0.0
epochs: 1
shuffle: true
iid: false
blur: 0.0
label_noise: 0.0
ramp: 0
rotation: 0.0
tracked: null
