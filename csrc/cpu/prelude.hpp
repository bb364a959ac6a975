// Every header that the kernels share with other translation units. They are read before a target
// pragma takes effect, so that their inline code never holds instructions that a processor lacks.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <deque>
#include <new>
#include <stdexcept>
#include <type_traits>
#include <utility>
#include <vector>

#if defined(__x86_64__)
#include <immintrin.h>
#endif

#include "core/model/sphere.hpp"
#include "cpu/kernels.hpp"
