// The field of a molecule or a sparse cluster, pair by pair.
#pragma once

#include "core/long_range/field.hpp"

namespace uqpot {

// For a structure with no periodic direction.
void sum_over_pairs(const FieldTask& task, const Field& field);

}  // namespace uqpot
