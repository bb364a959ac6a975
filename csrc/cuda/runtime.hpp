// Arrays on the device, and in the host's pinned memory.
#pragma once

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#ifdef __CUDACC__
#include "cuda/platform.hpp"
#else
#include "emulated_platform.hpp"
#endif

namespace uqpot::cuda {

// Leaves the thread with the context that it had, or with none, since torch relies on that.
// Choosing the earlier GPU again would open a context on GPU 0, which costs each process hundreds
// of MB there.
class OnDevice {
 public:
  explicit OnDevice(int device) { choose_device(device); }
  OnDevice(const OnDevice&) = delete;
  ~OnDevice() { set_context(before_); }

 private:
  Context before_ = current_context();
};

// Growing discards the contents.
template <class T, bool OnHost = false>
class Buffer {
 public:
  Buffer() = default;
  Buffer(Buffer&& other) noexcept
      : data_(std::exchange(other.data_, nullptr)), capacity_(other.capacity_) {}
  ~Buffer() { discard(); }

  T* reserve(std::size_t count) {
    if (data_ && count <= capacity_) return data_;
    discard();
    capacity_ = count + count / kHeadroom;
    const std::size_t bytes = std::max<std::size_t>(capacity_ * sizeof(T), 1);
    return data_ = static_cast<T*>(OnHost ? allocate_pinned(bytes) : allocate(bytes));
  }

  T* zeroed(std::size_t count, Stream stream) {
    clear(reserve(count), count * sizeof(T), stream);
    return data_;
  }

  T* data() const { return data_; }

 private:
  void discard() {
    if (data_) (OnHost ? release_pinned : release)(std::exchange(data_, nullptr));
  }

  T* data_ = nullptr;
  std::size_t capacity_ = 0;
};

// The same array on both sides.
template <class T>
struct Mirrored {
  Buffer<T, true> host;
  Buffer<T> device;

  T* send(std::size_t count, Stream stream) {
    upload(device.reserve(count), host.data(), count * sizeof(T), stream);
    return device.data();
  }

  // The numbers are there after the next wait.
  T* fetch(std::size_t count, Stream stream) {
    download(host.reserve(count), device.data(), count * sizeof(T), stream);
    return host.data();
  }
};

template <class T>
struct Span {
  const T* items;
  int size;

  constexpr const T& operator[](int index) const { return items[index]; }
  constexpr const T* begin() const { return items; }
  constexpr const T* end() const { return items + size; }
};

// Copies a model's tables to the device, and owns them.
class Uploader {
 public:
  template <class Item>
  Span<Item> operator()(const std::vector<Item>& items) {
    const std::size_t bytes = items.size() * sizeof(Item);
    char* const copy = buffers_.emplace_back().reserve(bytes);
    if (bytes > 0) upload(copy, items.data(), bytes, Stream{});
    wait(Stream{});
    return {reinterpret_cast<const Item*>(copy), int(items.size())};
  }

  template <class Item, class Convert>
  auto operator()(const std::vector<Item>& items, Convert convert) {
    std::vector<decltype(convert(items[0]))> converted;
    for (const Item& item : items) converted.push_back(convert(item));
    return (*this)(converted);
  }

  template <class Real>
  const Real* as(const std::vector<double>& values) {
    return (*this)(std::vector<Real>(values.begin(), values.end())).items;
  }

 private:
  std::vector<Buffer<char>> buffers_;
};

// One row of an array in which a warp's rows are interleaved, so that its accesses are contiguous.
template <class T>
struct Lane {
  T* first;

  constexpr T& operator[](int index) const { return first[index * kWarp]; }
  constexpr Lane operator+(int offset) const { return {first + offset * kWarp}; }
};

template <class T>
struct Rows {
  T* items;
  int width;

  constexpr Lane<T> operator[](int row) const {
    return {items + std::size_t(row / kWarp) * width * kWarp + row % kWarp};
  }
};

constexpr std::size_t whole_warps(std::size_t rows) { return (rows + kWarp - 1) / kWarp * kWarp; }

// Deals one block of memory out as arrays. With no memory, it counts the bytes that they need.
struct Dealer {
  std::size_t n_rows;  // whole warps
  char* memory = nullptr;
  std::size_t dealt = 0;

  template <class T>
  T* take(std::size_t count) {
    const std::size_t start = std::exchange(dealt, dealt + whole_warps(count * sizeof(T)));
    return memory ? reinterpret_cast<T*>(memory + start) : nullptr;
  }

  template <class T>
  Rows<T> rows(int width) {
    return {take<T>(n_rows * width), width};
  }
};

template <class Real>
struct Vector {
  Real x, y, z;

  constexpr Real dot(const Vector& other) const { return x * other.x + y * other.y + z * other.z; }
  constexpr Vector operator+(const Vector& v) const { return {x + v.x, y + v.y, z + v.z}; }
  constexpr Vector operator-(const Vector& v) const { return {x - v.x, y - v.y, z - v.z}; }
  constexpr Vector operator*(Real factor) const { return {x * factor, y * factor, z * factor}; }
  template <class Other>
  constexpr Vector<Other> as() const {
    return {Other(x), Other(y), Other(z)};
  }
};

// As many numbers as one instruction loads.
template <class Real, int N>
struct alignas(N * sizeof(Real)) Packed {
  Real numbers[N];

  constexpr Real operator[](int index) const { return numbers[index]; }
};

}  // namespace uqpot::cuda

// The elementary functions that the formulas in math/ expect.
namespace uqpot::math {

UQPOT_INLINE float exp(float x) { return ::expf(x); }
UQPOT_INLINE double exp(double x) { return ::exp(x); }
UQPOT_INLINE float log(float x) { return ::logf(x); }
UQPOT_INLINE double log(double x) { return ::log(x); }
UQPOT_INLINE float sqrt(float x) { return ::sqrtf(x); }
UQPOT_INLINE double sqrt(double x) { return ::sqrt(x); }
UQPOT_INLINE float nearest(float x) { return ::rintf(x); }
UQPOT_INLINE double nearest(double x) { return ::rint(x); }

}  // namespace uqpot::math
