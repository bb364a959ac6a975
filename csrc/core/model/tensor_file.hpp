// Reads the safetensors container: float arrays and text metadata. Trusts nothing in it.
#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace uqpot {

struct Tensor {
  std::vector<std::size_t> shape;
  std::vector<double> values;
};

// All methods throw std::invalid_argument.
class TensorFile {
 public:
  static constexpr int kAnyLength = -1;

  explicit TensorFile(std::string_view bytes);

  bool has(const std::string& name) const { return tensors_.count(name) > 0; }
  const Tensor& tensor(const std::string& name, const std::vector<int>& shape) const;
  double number(const std::string& name) const { return tensor(name, {1}).values[0]; }
  double positive(const std::string& name) const;
  std::string metadata(const std::string& key) const;  // empty when absent

  // The list of numbers under these keys in the metadata's JSON record, where earlier versions keep
  // their limits. It is empty if there is none, or if the record is damaged.
  std::vector<double> recorded(const std::vector<std::string>& keys) const;

 private:
  std::map<std::string, Tensor> tensors_;
  std::map<std::string, std::string> metadata_;
};

}  // namespace uqpot
