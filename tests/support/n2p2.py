"""A small n2p2 potential with random weights."""

import numpy as np

FUNCTIONS = """\
symfunction_short {0} 9 Au Cu 0.02 1 3 4.6 0.5
symfunction_short {0} 3 Cu Cu 0.05 -1 2.5 4.2 1.0
symfunction_short {0} 2 Au 0.3 2.0 4.6
symfunction_short {0} 9 Cu Cu 0.02 -1 2 4.6
symfunction_short {0} 3 Cu Au 0.01 1 4 4.6
symfunction_short {0} 3 Au Cu 0.01 -1 6 4.6
symfunction_short {0} 9 Au Au 0.03 1 1.7 4.2
symfunction_short {0} 2 Cu 0.3 2.0 4.6
symfunction_short {0} 2 Cu 0.1 0.0 3.9
"""
USUAL = {
    "number_of_elements": "2",
    "elements": "Au Cu",
    "cutoff_type": "1",
    "global_hidden_layers_short": "2",
    "global_nodes_short": "4 3",
    "global_activation_short": "t p l",
    "scale_min_short": "-0.5",
    "scale_max_short": "1.5",
}
SCALED, CENTRED = "scale_symmetry_functions", "center_symmetry_functions"


def write_potential(folder, changes):
    rng = np.random.default_rng(0)
    lines = "".join(f"{keyword} {value}\n" for keyword, value in (USUAL | changes).items())
    (folder / "input.nn").write_text(lines + FUNCTIONS.format("Cu") + FUNCTIONS.format("Au"))
    with (folder / "scaling.data").open("w") as file:
        for element, function in np.ndindex(2, 9):
            least, mean, most, sigma = rng.uniform([0, 0.3, 1, 0.5], [0.2, 0.8, 2, 1])
            print(element + 1, function + 1, least, most, mean, sigma, file=file)
    for number in (29, 79):
        np.savetxt(folder / f"weights.{number:03d}.data", rng.normal(0, 0.3, 40 + 15 + 4))
    return folder
