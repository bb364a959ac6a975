batch: 2
budget: 2
data: train.extxyz
folder: campaign
labeller: ase.calculators.emt:EMT
save: 0.001
steps: 60
stop: 0.02
temperatures:
- 3000
timestep: 3
train:
  components: 2
  cutoff: 4.0
  descriptor: fast
  dropout: 0.4
  element_blind: true
  epochs: 2
  hidden:
  - 2
  iterations: 2
  members: 2
walkers: 2
