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
COMPACT = """\
symfunction_short {0} 22 Cu Au -4.6 4.6 90 270 p2a
symfunction_short {0} 22 Au Cu -4.6 4.6 -60 60 p2
symfunction_short {0} 22 Cu Au -4.6 4.6 20 150 p2
symfunction_short {0} 22 Cu Cu 1.0 4.2 0 180 e
symfunction_short {0} 22 Au Au 3.0 4.6 30 130 p1
symfunction_short {0} 21 Cu Cu -4.6 4.6 40 100 p3
symfunction_short {0} 21 Au Cu 1.5 4.6 0 120 p4a
symfunction_short {0} 20 Au -3.9 3.9 p1a
symfunction_short {0} 20 Cu 2.0 4.6 p1a
"""
WEIGHTED = """\
symfunction_short {0} 25 -3.1 3.1 90 270 p2
symfunction_short {0} 25 -3.1 3.1 50 70 p2
symfunction_short {0} 24 -3.9 3.9 20 150 p3a
symfunction_short {0} 23 3.0 4.6 p2
symfunction_short {0} 23 -3.4 3.4 e
symfunction_short {0} 13 0.1 0.5 1 2 4.2
symfunction_short {0} 13 0.1 0.5 -1 2.5 4.2
symfunction_short {0} 12 0.6 0.5 4.6
symfunction_short {0} 3 Cu Au 0.01 1 4 4.6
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


def write_potential(folder, changes, functions=FUNCTIONS):
    rng = np.random.default_rng(0)
    lines = "".join(f"{keyword} {value}\n" for keyword, value in (USUAL | changes).items())
    (folder / "input.nn").write_text(lines + functions.format("Cu") + functions.format("Au"))
    with (folder / "scaling.data").open("w") as file:
        for element, function in np.ndindex(2, 9):
            least, mean, most, sigma = rng.uniform([0, 0.3, 1, 0.5], [0.2, 0.8, 2, 1])
            print(element + 1, function + 1, least, most, mean, sigma, file=file)
    for number in (29, 79):
        np.savetxt(folder / f"weights.{number:03d}.data", rng.normal(0, 0.3, 40 + 15 + 4))
    return folder
