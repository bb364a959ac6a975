#include "cpu/prelude.hpp"

#define UQPOT_VECTOR_BYTES 16
#include "cpu/backend.hpp"

const uqpot::cpu::Backend uqpot::cpu::kPortable = backend_named("portable");
