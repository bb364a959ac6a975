cutoff: 3.2
hidden: [2]
optimiser: adam
epochs: 4
