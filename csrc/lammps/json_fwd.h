// Stands in for a header that the wheels of 22 Jul 2025 lack up to update 2. LAMMPS's other headers
// only name the type. Where the real one lies beside them, the compiler finds that first.
#pragma once

namespace LAMMPS_NS {
class json;
}
