"""Running a potential in ASE and LAMMPS."""
