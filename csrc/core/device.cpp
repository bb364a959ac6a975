#include "core/device.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <cstdlib>
#include <string>

namespace uqpot {

const DeviceBackend& device_backend(const char* library) {
  const char* chosen = std::getenv("UQPOT_CUDA_LIBRARY");
  const std::string path = chosen && *chosen ? chosen : library;
  if (access(path.c_str(), F_OK) != 0) {
    throw DeviceError("This uqpot was built without CUDA: " + path +
                      " is missing. Put nvcc on PATH and install again with UQPOT_CUDA=1");
  }
  void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  const void* backend = handle ? dlsym(handle, "uqpot_device_backend") : nullptr;
  if (!backend) throw DeviceError(std::string("Cannot load the CUDA back end: ") + dlerror());
  return *static_cast<const DeviceBackend*>(backend);
}

}  // namespace uqpot
