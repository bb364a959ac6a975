// An engine's GPU, as Python calls it. Arrays that are on the device come as addresses.
#pragma once

#include <map>
#include <variant>

#include "core/engine.hpp"
#include "python/arrays.hpp"

namespace uqpot::python {

// Not for two Python threads at once.
inline void require_doubt(const Engine& engine) {
  if (engine.has_doubt()) return;
  throw std::invalid_argument("This model has no doubt. Add uncertainty with `uqpot calibrate`.");
}

struct GpuEngine {
  Engine& engine;

  // `wanted` gives each result's address on the device, or 0 to have it back as a flat array.
  py::dict run(const std::variant<std::uintptr_t, Array<double>>& positions,
               const Array<int>& elements, const std::vector<int>& first_atoms,
               const Array<double>& cells, const Array<bool>& periodic,
               const std::vector<std::optional<double>>& total_charges, double skin,
               const std::map<std::string, std::uintptr_t>& wanted, bool every_channel,
               std::uintptr_t stream);

  Array<double> core_marks();
};

}  // namespace uqpot::python
