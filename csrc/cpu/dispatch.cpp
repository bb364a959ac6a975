#include <cstdlib>
#include <stdexcept>
#include <string>

#include "cpu/kernels.hpp"

namespace uqpot::cpu {

std::vector<const Backend*> available_backends() {
  std::vector<const Backend*> backends;
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq")) {
    backends.push_back(&kAvx512);
  }
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) backends.push_back(&kAvx2);
#endif
  backends.push_back(&kPortable);
  return backends;
}

const Backend& chosen_backend() {
  const char* setting = std::getenv("UQPOT_SIMD");
  const std::string wanted = setting ? setting : "";
  std::string names;
  for (const Backend* backend : available_backends()) {
    if (wanted.empty() || wanted == backend->name) return *backend;
    names += std::string(" ") + backend->name;
  }
  throw std::runtime_error("UQPOT_SIMD is '" + wanted + "', but this processor runs only:" + names);
}

}  // namespace uqpot::cpu
