#include "core/model/tensor_file.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <stdexcept>

namespace uqpot {
namespace {

[[noreturn]] void fail(const std::string& message) { throw std::invalid_argument(message); }

// The JSON of a safetensors header, or of the record in it. Nothing here recurses.
class HeaderReader {
 public:
  explicit HeaderReader(std::string_view text) : rest_(text) {}

  template <class ReadValue>
  void object(ReadValue read_value) {
    list('{', '}', [&] {
      const std::string key = text();
      expect(':');
      read_value(key);
    });
  }

  template <class Number>
  std::vector<Number> numbers() {
    std::vector<Number> values;
    list('[', ']', [&] {
      skip_blanks();
      Number value = 0;
      const auto parsed = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
      if (parsed.ec != std::errc()) damaged();
      rest_.remove_prefix(parsed.ptr - rest_.data());
      values.push_back(value);
    });
    return values;
  }

  // Escapes stay as written: no text that the engine uses holds any.
  std::string text() {
    expect('"');
    std::size_t end = 0;
    while (end < rest_.size() && rest_[end] != '"') end += rest_[end] == '\\' ? 2 : 1;
    if (end >= rest_.size()) damaged();
    const std::string value(rest_.substr(0, end));
    rest_.remove_prefix(end + 1);
    return value;
  }

  // Moves to the value of `key` in the object that comes next.
  void enter(const std::string& key) {
    expect('{');
    while (text() != key) {
      skip_member();
      expect(',');
    }
    expect(':');
  }

  [[noreturn]] static void damaged() { fail("its header is damaged"); }

 private:
  template <class ReadItem>
  void list(char open, char close, ReadItem read_item) {
    expect(open);
    if (accept(close)) return;
    do read_item();
    while (accept(','));
    expect(close);
  }

  // Up to the comma or the brace that ends it.
  void skip_member() {
    for (std::ptrdiff_t depth = 0; !rest_.empty();) {
      const char next = rest_.front();
      if (depth == 0 && (next == ',' || next == '}')) return;
      depth += (next == '{' || next == '[') - (next == '}' || next == ']');
      next == '"' ? void(text()) : rest_.remove_prefix(1);
    }
  }

  void skip_blanks() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
  }

  bool accept(char wanted) {
    skip_blanks();
    if (rest_.empty() || rest_.front() != wanted) return false;
    rest_.remove_prefix(1);
    return true;
  }

  void expect(char wanted) {
    if (!accept(wanted)) damaged();
  }

  std::string_view rest_;
};

template <class Stored>
std::vector<double> numbers(std::string_view bytes) {
  std::vector<Stored> stored(bytes.size() / sizeof(Stored));
  std::memcpy(stored.data(), bytes.data(), bytes.size());
  return {stored.begin(), stored.end()};
}

// `budget` counts the bytes not yet claimed, so that overlapping arrays cannot multiply memory.
Tensor read_tensor(HeaderReader& header, std::string_view data, std::size_t& budget) {
  Tensor tensor;
  std::vector<std::size_t> offsets;
  std::string type;
  header.object([&](const std::string& field) {
    if (field == "shape") {
      tensor.shape = header.numbers<std::size_t>();
    } else if (field == "data_offsets") {
      offsets = header.numbers<std::size_t>();
    } else if (field == "dtype") {
      type = header.text();
    } else {
      HeaderReader::damaged();
    }
  });
  if (type != "F64" && type != "F32") fail("it is not a uqpot model, whose arrays are all floats");
  if (offsets.size() != 2 || offsets[0] > offsets[1]) HeaderReader::damaged();
  if (offsets[1] > data.size()) fail("it is truncated; copy or save it again");
  const std::size_t n_bytes = offsets[1] - offsets[0];
  std::size_t expected = type == "F64" ? sizeof(double) : sizeof(float);
  for (std::size_t length : tensor.shape) {
    if (length == 0 || length > INT32_MAX || __builtin_mul_overflow(expected, length, &expected)) {
      HeaderReader::damaged();
    }
  }
  if (expected != n_bytes || n_bytes > budget) HeaderReader::damaged();
  budget -= n_bytes;
  const std::string_view own = data.substr(offsets[0], n_bytes);
  tensor.values = type == "F64" ? numbers<double>(own) : numbers<float>(own);
  for (double value : tensor.values) {
    if (!std::isfinite(value)) fail("it holds a number that is not finite");
  }
  return tensor;
}

}  // namespace

TensorFile::TensorFile(std::string_view bytes) {
  static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__);
  std::uint64_t header_size = 0;
  if (bytes.size() <= sizeof header_size) fail("it is empty or truncated; copy or save it again");
  std::memcpy(&header_size, bytes.data(), sizeof header_size);
  bytes.remove_prefix(sizeof header_size);
  if (bytes.front() != '{') fail("it is not a uqpot model");
  if (header_size > bytes.size()) fail("it is truncated; copy or save it again");

  HeaderReader header(bytes.substr(0, header_size));
  const std::string_view data = bytes.substr(header_size);
  std::size_t budget = data.size();
  header.object([&](const std::string& name) {
    if (name == "__metadata__") {
      header.object([&](const std::string& key) { metadata_[key] = header.text(); });
    } else {
      tensors_[name] = read_tensor(header, data, budget);
    }
  });
}

const Tensor& TensorFile::tensor(const std::string& name, const std::vector<int>& shape) const {
  const auto found = tensors_.find(name);
  if (found == tensors_.end()) fail("it lacks the array '" + name + "'");
  const std::vector<std::size_t>& actual = found->second.shape;
  const auto fits = [](int wanted, std::size_t length) {
    return wanted == kAnyLength || std::size_t(wanted) == length;
  };
  if (!std::equal(shape.begin(), shape.end(), actual.begin(), actual.end(), fits)) {
    fail("its array '" + name + "' has the wrong shape");
  }
  return found->second;
}

double TensorFile::positive(const std::string& name) const {
  if (number(name) <= 0) fail("its '" + name + "' must be positive");
  return number(name);
}

std::vector<double> TensorFile::recorded(const std::vector<std::string>& keys) const {
  const std::string escaped = metadata("record");
  std::string record;  // JSON on one line, within JSON: only quotes and backslashes are escaped.
  for (std::size_t at = 0; at < escaped.size(); ++at) record += escaped[at += escaped[at] == '\\'];
  try {
    HeaderReader reader(record);
    for (const std::string& key : keys) reader.enter(key);
    return reader.numbers<double>();
  } catch (const std::invalid_argument&) {
    return {};
  }
}

std::string TensorFile::metadata(const std::string& key) const {
  const auto found = metadata_.find(key);
  return found == metadata_.end() ? "" : found->second;
}

}  // namespace uqpot
