# From a bare crystal to a potential, with EMT in place of DFT. Run: uqpot learn campaign.yaml
folder: campaign
structures: cu3au.extxyz
labeller: ase.calculators.emt:EMT
temperatures: [300, 900]
steps: 500
timestep: 4
budget: 24
batch: 12
train:
  preset: fast
