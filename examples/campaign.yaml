# Teaches the copper model the liquid. Run make_model.py first, then: uqpot learn campaign.yaml
folder: campaign
data: cu-train.extxyz
labeller: ase.calculators.emt:EMT
temperatures: [600, 1200, 1800]
steps: 500
timestep: 4
budget: 20
