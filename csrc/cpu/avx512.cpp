#include "cpu/prelude.hpp"

#if defined(__x86_64__)
#pragma GCC target("avx512f,avx512dq,avx2,fma,popcnt")
#define UQPOT_VECTOR_BYTES 64
#define UQPOT_X86_INTRINSICS
#include "cpu/backend.hpp"

const uqpot::cpu::Backend uqpot::cpu::kAvx512 = backend_named("avx512");
#endif
