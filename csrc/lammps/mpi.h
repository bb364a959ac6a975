// Stands in for MPI's header. The plugin makes no MPI call, and LAMMPS's classes have one layout
// whether a communicator is an int or a pointer, so one build serves MPICH, Open MPI and serial.
#pragma once

typedef int MPI_Comm;
