// What an atom with a high doubt has met, in words.
#pragma once

#include <string>
#include <vector>

#include "core/doubt.hpp"
#include "core/model/tensor_file.hpp"
#include "core/sites.hpp"

namespace uqpot {

// Words to follow the atom's name, such as "is compressed". A measure is named only if it lies
// outside its range in the training data. The elements of `sites` are the file's elements `used`.
std::string cause_of(const TensorFile& file, const std::vector<int>& used, double cutoff,
                     const Sites& sites, int centre, const Doubt& doubt);

}  // namespace uqpot
