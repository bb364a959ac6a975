#include "cpu/prelude.hpp"

#if defined(__x86_64__)
#pragma GCC target("avx2,fma,popcnt")
#define UQPOT_VECTOR_BYTES 32
#define UQPOT_X86_INTRINSICS
#include "cpu/backend.hpp"

const uqpot::cpu::Backend uqpot::cpu::kAvx2 = backend_named("avx2");
#endif
