"""The plugin reads no member that LAMMPS has since removed or hidden."""

import re
import shutil
import subprocess

from uqpot.engines.hosts import wheel_host
from uqpot.engines.plugin import LIB

# Gone by 2026, by the header that declared them.
HIDDEN = {
    "variable.h": ["nvar", "names"],
    "modify.h": ["fix", "nfix", "fmask", "compute", "ncompute", "find_fix", "find_compute"],
}


def test_it_compiles_without_the_members_that_2026_dropped(tmp_path):
    headers = shutil.copytree(wheel_host().headers, tmp_path / "src")
    for name, members in HIDDEN.items():
        text = (headers / name).read_text()
        for member in members:
            text, count = re.subn(rf"(?<![\w\"]){member}\b(?!\.h)", f"hidden_{member}", text)
            assert count, member
        (headers / name).write_text(text)
    flags = ["-std=c++20", "-fsyntax-only", "-DLAMMPS_SMALLBIG", "-DUQPOT_LAMMPS_DATE=0"]
    flags += ['-DUQPOT_CUDA_LIBRARY=""', '-DUQPOT_LAMMPS_VERSION=""']
    flags += [f"-I{folder}" for folder in (LIB / "lammps", LIB, headers)]
    unit = "".join(f'#include "{path.name}"\n' for path in sorted(LIB.glob("lammps/*.cpp")))
    unit += "int probe(LAMMPS_NS::Modify* modify) { return modify->nfix; }\n"
    command = ["g++", *flags, "-x", "c++", "-"]
    said = subprocess.run(command, input=unit, capture_output=True, text=True).stderr
    (only,) = re.findall(r".*\berror\b.*", said)  # The probe's shows that the members are hidden.
    assert only.startswith("<stdin>") and "nfix" in only
