// A host's link between the ranks of an MPI job. Every rank must make the same calls.
#pragma once

#include <cstddef>
#include <cstring>
#include <functional>
#include <vector>

namespace uqpot {

class Ranks {
 public:
  using Receive = std::function<void(const char* records, int count)>;

  virtual ~Ranks() = default;
  virtual int own() const = 0;
  virtual int count() const = 0;

  // Sends the first counts[0] records to rank 0, the next counts[1] to rank 1, and so on. `receive`
  // is called once, with all that have come, in the order of their senders.
  virtual void trade(const void* records, std::size_t record_size, const int* counts,
                     const Receive& receive) const = 0;

  // The same, from one array into another.
  template <class Record>
  void trade(const std::vector<Record>& sent, const std::vector<int>& counts,
             std::vector<Record>& received) const {
    trade(sent.data(), sizeof(Record), counts.data(), [&](const char* bytes, int n) {
      received.resize(n);
      if (n > 0) std::memcpy(static_cast<void*>(received.data()), bytes, n * sizeof(Record));
    });
  }
};

// Every rank's records, in the order of the ranks. Null stands for a job of one rank.
template <class Record>
std::vector<Record> of_all(const Ranks* ranks, const std::vector<Record>& own) {
  if (!ranks) return own;
  std::vector<Record> copies, all;
  for (int rank = 0; rank < ranks->count(); ++rank)
    copies.insert(copies.end(), own.begin(), own.end());
  ranks->trade(copies, std::vector<int>(ranks->count(), int(own.size())), all);
  return all;
}

// Where one of several nearly equal shares of `size` things begins.
constexpr int share_start(long size, int share, int n_shares) {
  return int(size * share / n_shares);
}

}  // namespace uqpot
