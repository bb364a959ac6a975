"""CIF and the other files that hold a structure, against crystals built by ASE."""

import re

import numpy as np
import pytest
from ase.build import bulk
from ase.constraints import FixAtoms
from ase.io import read as ase_read
from ase.io import write
from ase.neighborlist import neighbor_list
from ase.spacegroup import Spacegroup, crystal

from uqpot import InputError, UqpotWarning
from uqpot.structures.formats.crystals.occupancy import is_disordered, random_supercell
from uqpot.structures.readers import read_structures

pytestmark = pytest.mark.filterwarnings("error::uqpot.UqpotWarning")
SILICON = bulk("Si", a=5.43, cubic=True)
CUBE, EIGHTH = "5.43 5.43 5.43(2) 90 90 90", "Si1 0.125 0.125 0.125 1"
NAME = "_symmetry_space_group_name_H-M"
CONTENT = "_chemical_formula_sum Si\n_cell_formula_units_Z 8"


@pytest.fixture
def given(tmp_path):
    def read(text, name="a.cif", types=None):
        (tmp_path / name).write_text(text)
        ((_, atoms),) = read_structures(tmp_path / name, types=types, disordered=True)
        return atoms

    return read


def cif(cell, header, *rows, more=""):
    names = [f"length_{k}" for k in "abc"] + [f"angle_{k}" for k in ("alpha", "beta", "gamma")]
    lines = [f"_cell_{name} {value}" for name, value in zip(names, cell.split(), strict=True)]
    tags = [f"_atom_site_{k}" for k in f"label fract_x fract_y fract_z occupancy {more}".split()]
    return "\n".join(["data_x", *lines, header, "loop_", *tags, *rows, ""])


def operations(group, setting=1, count=None):
    rows = [
        ",".join(
            "".join(f"{n:+d}*{axis}" for n, axis in zip(row, "xyz", strict=True) if n).replace(
                "1*", ""
            )
            + f"+{round(12 * shift) % 12}/12"
            for row, shift in zip(*each, strict=True)
        )
        for each in Spacegroup(group, setting).get_symop()
    ]
    return "\n".join(["loop_", "_symmetry_equiv_pos_as_xyz", *rows[:count]])


def assert_alike(found, expected, tolerance=1e-6):
    """The same distances between the same elements, whatever the cell and origin."""

    def distances(atoms, copies):
        first, second, lengths = neighbor_list("ijd", atoms, 4.3)
        return np.sort(np.tile(lengths + 9 * atoms.numbers[first] * atoms.numbers[second], copies))

    assert distances(found, len(expected)) == pytest.approx(
        distances(expected, len(found)), abs=tolerance
    )


@pytest.mark.parametrize(
    "header",
    [
        f"{NAME} 'F d -3 m :2'\n_symmetry_Int_Tables_number 227",
        f"{NAME} 'F d -3 m Z'",
        f"{NAME} Fd-3m:2",
        f"{NAME} F d \u22123 m :2  # as typed",
        f"{NAME} \u2018F d -3 m Z\u2019\nloop_\n_symmetry_equiv_pos_as_xyz\n_journal_year 1",
        f"{NAME} 'F 41/d -3 2/m (origin choice 2)'",
        f"{NAME} 'F d -3 m'\n_space_group_IT_coordinate_system_code 2",
        f"{NAME} 'F d 3 m'\n{CONTENT}",
        f"{NAME} 'F d -3 m'\n_space_group_name_Hall '-F 4vw 2vw 3'",
        f"{NAME} 'F d -3 m'\n{operations(227, 2)}",
        f"{NAME} 'F d -3 m'\n{operations(227, 2, 48)}",
        f"{NAME} 'F d -3 m:2'\n{operations(1)}",
        operations(227, 2),
    ],
    ids=lambda header: header[-24:],
)
def test_every_way_to_state_the_second_origin(given, header):
    assert_alike(given(cif(CUBE, header, EIGHTH)), SILICON)


def test_an_unstated_origin_is_settled_by_the_file_or_refused(given):
    header = f"{NAME} 'F d -3 m'"
    assert len(given(cif(CUBE, header, f"{EIGHTH} 8", more="symmetry_multiplicity"))) == 8
    assert len(given(cif(CUBE, header, f"{EIGHTH} 16c", more="Wyckoff_symbol"))) == 16
    for row, origin in (EIGHTH, 2), ("Si1 0 0 0 1", 1):
        with pytest.warns(UqpotWarning, match=f"taken as F d -3 m:{origin}, since"):
            assert_alike(given(cif(CUBE, "_space_group_IT_number 227", row)), SILICON)
    laves = "7.03 7.03 7.03 90 90 90", "Mg 0.125 0.125 0.125 1", "Cu 0.5 0.5 0.5 1"
    with pytest.raises(InputError, match=r"which origin.*m:2' \(Mg8 Cu16\)"):
        given(cif(laves[0], header, *laves[1:]))
    found = given(cif(laves[0], f"{header}\n_chemical_formula_sum 'Cu2 Mg'", *laves[1:]))
    assert found.get_chemical_formula() == "Cu16Mg8"


@pytest.mark.parametrize("name", ["R -3 m", "R -3 m :H", "R -3 m HR", "R-3mR"])
def test_the_cell_tells_rhombohedral_axes_from_hexagonal(given, name):
    header = f"{NAME} '{name}'\n_symmetry_cell_setting trigonal"
    hexagonal = given(cif("4.546 4.546 11.862 90 90 120", header, "Bi 0 0 0.2339 1"))
    rhombohedral = given(cif("4.7458 " * 3 + "57.233 " * 3, header, "Bi" + " 0.2339" * 3 + " 1"))
    assert (len(hexagonal), len(rhombohedral)) == (6, 2)
    assert_alike(hexagonal, rhombohedral, 2e-3)


def test_other_axes_give_the_same_crystal(given):
    x, y, z = 0.275, 0.04, 0.208
    expected = crystal("Zr", [(x, y, z)], spacegroup=14, cellpar=[5.15, 5.21, 5.31, 90, 99.2, 90])
    for name, cell, row in [
        ("P2_1/c", "5.15 5.21 5.31 90 99.2 90", (x, y, z)),
        ("P 21/a", "5.31 5.21 5.15 90 99.2 90", (z, -y, x)),
        ("P 21/a", "5.31 5.15 5.21 90 90 99.2", (z, x, y)),
        ("P 1 1 21/a", "5.31 5.15 5.21 90 90 99.2", (z, x, y)),
    ]:
        assert_alike(given(cif(cell, f"{NAME} '{name}'", "Zr {} {} {} 1".format(*row))), expected)


@pytest.mark.parametrize("thirds", ["0.33 0.67", "0.333 0.667", "0.3333 0.6666", "1/3 2/3"])
def test_rounded_special_positions_are_exact(given, thirds):
    found = given(cif("3.2 3.2 5.2 90 90 120", f"{NAME} P6_3/mmc", f"MG1 {thirds} 0.25 1.0(0)"))
    assert_alike(found, bulk("Mg", a=3.2, c=5.2))


def test_rows_on_one_site_are_added_up(given):
    def rock_salt(*rows):
        return given(cif("4.3 4.3 4.3 90 90 90", f"{NAME} Fm3m", *rows, more="type_symbol"))

    valences = rock_salt("A 0 0 0 .5 Fe2+", "B 0 0 0 .5 Fe3+", "C .5 0 0 ? O2-", "E .2 0 0 0 C")
    assert valences.get_chemical_formula() == "Fe4O4" and not is_disordered(valences)
    mixed = rock_salt("A 0 0 0 .75(1) Mg", "B .5 .5 0 .25(1) Ni", "C .5 0 0 1 O", "E 0 .5 0 1 O")
    assert random_supercell(mixed, np.random.default_rng(0), 64).symbols.formula == "Mg24Ni8O32"
    hydride = rock_salt("A 0 0 0 1 Li", "B .5 0 0 .5 D", "C .5 0 0 .5 H")
    assert not is_disordered(hydride) and hydride.get_masses()[-1] == pytest.approx(1.511, abs=1e-3)
    with pytest.raises(InputError, match="site of A and B add up to 2"):
        rock_salt("A 0 0 0 1 Mg", "B 0 0 0 1 Ni")


@pytest.mark.parametrize(
    ("cell", "header", "row", "cause"),
    [
        (CUBE, f"{NAME} 'F d -3 m S'\n{CONTENT}", EIGHTH, "16 formula units"),
        (CUBE, f"{NAME} Fd-3m:2\n_chemical_formula_sum 'Si H'", EIGHTH, "formula is Si1 H1"),
        (CUBE, f"{NAME} 'F q 7'", EIGHTH, "not a known space group"),
        (CUBE, operations(227, 2, 100), EIGHTH, "not a group"),
        (CUBE, f"{NAME} Fm-3m", "Si 0.05 0 0 1", "0.38 Å apart"),
        ("5 5 7 90 90 90", f"{NAME} Fm-3m", EIGHTH, "does not have the symmetry"),
        (CUBE, "", "CO1 0 0 0 1", "may be Co or C"),
        (CUBE, "", "Si 0,1 0 0 1", "'0,1' stands where"),
        (CUBE, "", "Si 0 0 0 1\nSi 0 0", "syntax fails at line"),
    ],
    ids=lambda each: each[-16:],
)  # fmt: skip
def test_a_cif_that_cannot_be_settled_is_refused_with_the_cause(given, cell, header, row, cause):
    with pytest.raises(InputError, match=cause):
        given(cif(cell, header, row))


def test_each_block_with_sites_is_a_structure(tmp_path):
    write(path := tmp_path / "two.cif", [SILICON, bulk("Mg")])
    path.write_bytes(
        b"A title\r\ndata_global\r\n_publ_author_name 'M\xfcller'\r\n" + path.read_bytes()
    )
    for (_, found), expected in zip(read_structures(path), [SILICON, bulk("Mg")], strict=True):
        assert_alike(found, expected, 1e-4)  # ASE 3.22 writes five decimals.


@pytest.mark.parametrize("style", ["atomic", "charge", "full"])
def test_lammps_data_of_each_style_gives_the_crystal(given, tmp_path, style):
    expected = bulk("SiC", "zincblende", a=4.36)
    write(tmp_path / "a.data", expected, format="lammps-data", atom_style=style)
    text = re.sub("Atoms.*", f"Atoms # {style}", (tmp_path / "a.data").read_text())
    assert_alike(given(text.replace("xy xz", "xy\u00a0 xz"), "a.data", ["C", "Si"]), expected)


def test_extended_xyz_keeps_the_occupancies_of_the_cif_that_it_came_from(given, tmp_path):
    given(cif(CUBE, f"{NAME} Fd-3m:1", "Si 0 0 0 0.6", "Ge 0 0 0 0.4"))
    (tmp_path / "a.cif").write_text((tmp_path / "a.cif").read_text().replace(":1", ""))
    write(tmp_path / "a.extxyz", ase_read(tmp_path / "a.cif"))
    with pytest.raises(InputError, match=r"a\.extxyz.*Si 0\.6 \+ Ge 0\.4"):
        list(read_structures(tmp_path / "a.extxyz"))


def test_shelx_and_pdb_files_are_expanded(given, tmp_path):
    rock_salt = bulk("NaCl", "rocksalt", a=5.64)
    res = "TITL x\nCELL 0.71 5.64 5.64 5.64 90 90 90\nLATT 4\nSYMM -X, -Y, Z\nSYMM -X, Y, -Z\n"
    res += (
        "SYMM X, -Y, -Z\nSFAC NA CL BR\nUNIT 4 4 0\nFVAR 1.0 0.75\nNA1 1 0.0 0.0 0.0 10.125 0.02\n"
    )
    assert_alike(given(res + "CL1 2 0.5 0.5 10.5 10.125 0.02\nHKLF 4\nEND\n", "a.res"), rock_salt)
    mixed = given(res + "CL1 2 0.5 0.5 0.5 20.125 0.02\nBR1 3 0.5 0.5 0.5 -20.125 0.02\n", "a.ins")
    assert mixed.info["occupancy"]["1"] == {"Cl": 0.75, "Br": 0.25}
    write(tmp_path / "plain.res", SILICON)
    assert_alike(given((tmp_path / "plain.res").read_text(), "plain.res"), SILICON)

    pdb = "CRYST1    4.080    4.080    4.080  90.00  90.00  90.00 F m -3 m\n"
    pdb += "HETATM    1 LI   LIH     1       0.000   0.000   0.000  1.00  0.00          LI\n"
    pdb += "HETATM    2  D   LIH     1       2.040   0.000   0.000  1.00  0.00           D\nEND\n"
    assert_alike(found := given(pdb, "a.pdb"), bulk("LiH", "rocksalt", a=4.08))
    assert found.get_masses()[-1] == pytest.approx(2.0141, abs=1e-4)
    assert is_disordered(given(pdb.replace("1.00", "0.50").replace("F m -3 m", "P 1"), "a.pdb"))


POSCAR = (
    "{}\n-40.0\n0 1 1\n1 0 1\n1 1 0\n{}1 1\nSelective\nDirect\n0 0 0 .F. f F\n.25 .25 .25 T T T\n"
)


def test_a_poscar_gets_its_elements_from_a_statement_and_not_a_guess(given, tmp_path):
    found = given(POSCAR.format("any", "Si_sv/4f2a D\n"), "POSCAR")
    assert found.get_volume() == pytest.approx(40) and str(found.symbols) == "SiH"
    assert found.get_masses()[1] == pytest.approx(2.0141, abs=1e-4)
    assert isinstance(found.constraints[0], FixAtoms) and list(found.constraints[0].index) == [0]
    assert str(given(POSCAR.format("Ga As", ""), "POSCAR").symbols) == "GaAs"
    assert str(given(POSCAR.format("cell", ""), "POSCAR", ["Si", "C"]).symbols) == "SiC"
    with pytest.raises(InputError, match="does not name its elements"):
        given(POSCAR.format("In bulk SiC", ""), "POSCAR")
    (tmp_path / "POTCAR").write_text("TITEL = PAW_PBE As 1\nTITEL = PAW_PBE Ga_d 2\n")
    assert str(given(POSCAR.format("Ga As", ""), "POSCAR").symbols) == "AsGa"


@pytest.mark.parametrize("length", ["celldm(1) = 10.261213", "A = 5.43"])
def test_a_pw_input_gives_its_lattice_masses_and_fixed_atoms(given, length):
    text = f" &control\n /\n &system\n ibrav = 2, {length}, nat = 2, ntyp = 2\n /\nATOMIC_SPECIES\n"
    text += (
        "Si1 1.0 a.upf\nSi2 29.974 a.upf\nATOMIC_POSITIONS alat\nSi1 0 0 0 0 0 0\nSi2 .25 .25 .25\n"
    )
    assert_alike(found := given(text, "si.scf.in"), SILICON, 1e-5)
    assert found.get_masses() == pytest.approx([28.085, 29.974])
    assert list(found.constraints[0].index) == [0]
    with pytest.raises(InputError, match="space_group"):
        given(text.replace("ibrav = 2", "space_group = 227"), "si.pwi")


def test_castep_and_aims_inputs_keep_what_they_state(given):
    cell = "%BLOCK LATTICE_ABC\n3 3 3\n90 90 90\n%ENDBLOCK LATTICE_ABC\n%BLOCK POSITIONS_FRAC\n"
    cell += "Cu 0 0 0 MIXTURE=(1 0.75)\nAu 0 0 0 MIXTURE=(1 0.25)\n%ENDBLOCK POSITIONS_FRAC\n"
    ordered = random_supercell(given(cell, "a.cell"), np.random.default_rng(0), 8)
    assert ordered.symbols.formula == "Cu6Au2" and len(neighbor_list("d", ordered, 2.9)) == 0
    text = "atom 0 0 0 Cu\natom 1 1 1 Cu\nconstrain_relaxation .true.\natom 2 2 2 Cu\n"
    text += "lattice_vector 3 0 0\nconstrain_relaxation .true.\n"
    text += "lattice_vector 0 3 0\nlattice_vector 0 0 3\n"
    with pytest.warns(UqpotWarning, match="lattice vectors"):
        assert list(given(text, "geometry.in").constraints[0].index) == [1]


@pytest.mark.parametrize(
    ("masses", "types", "symbols", "expected"),
    [
        ("1 12.011\n2 28.0855", ["Si", "C"], "CSi", [12.011, 28.085]),
        ("1 29.974 # Si\n2 3.016", None, "SiH", [29.974, 3.016]),
        ("1 29.974\n2 27", ["Si", "Si"], "SiAl", [29.974, 27]),
        ("1 72.63 # Si\n2 12.011 # Ca", None, "SiC", [72.63, 12.011]),
        ("1 1.0\n2 1.0", ["Si", "C"], "SiC", [28.085, 12.011]),
        ("1 29.974\n2 12.011", None, None, None),
    ],
)
def test_lammps_masses_are_kept_and_never_make_another_element(
    given, masses, types, symbols, expected
):
    box = "".join(f"0 5 {axis}lo \t{axis}hi\n" for axis in "xyz")
    text = (
        f"x\n\n2 atoms\n2 atom types\n{box}\nMasses\n\n{masses}\n\nAtoms\n\n2 2 1 1 1\n1 1 0 0 0\n"
    )
    if symbols is None:
        with pytest.raises(InputError, match=r"29\.974 does not tell the element"):
            given(text, "a.data", types)
        return
    found = [given(text, "a.data", types)]
    if "#" not in masses:
        dump = (
            "ITEM: TIMESTEP\n0\nITEM: NUMBER OF ATOMS\n2\nITEM: BOX BOUNDS pp pp pp\n" + "0 5\n" * 3
        )
        dump += "ITEM: ATOMS id x y z fx fy fz type mass\n2 1 1 1 1 1 1 {1}\n1 0 0 0 1 1 1 {0}\n"
        found.append(given(dump.format(*masses.splitlines()), "a.dump", types))
    for atoms in found:
        assert str(atoms.symbols) == symbols and atoms.calc is None
        assert atoms.get_masses() == pytest.approx(expected, rel=1e-3)
        assert atoms.get_volume() == pytest.approx(125)
