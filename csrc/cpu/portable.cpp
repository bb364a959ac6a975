#include "cpu/prelude.hpp"

// The native tests set this to 64, to run AVX-512's lane count on any processor.
#ifndef UQPOT_VECTOR_BYTES
#define UQPOT_VECTOR_BYTES 16
#endif
#include "cpu/backend.hpp"

const uqpot::cpu::Backend uqpot::cpu::kPortable{"portable", make_descriptor, make_potential};
