// A tensor's memory as the interpreter sees it, with a record of who touched each element.
#pragma once

#include <mutex>
#include <optional>

#include "interpret/value.h"
#include "tree/stmt.h"

namespace tilec::interpreter {

/// Where an argument lies: one extent and stride for each stored dimension, as in TensorInfo.
struct Placement {
  std::byte* base = nullptr;
  std::vector<int64_t> extents, strides;
};

/// One statement's access to the elements of a window.
struct Access {
  const Span& where;
  int64_t run;  // tells apart the runs of one `parallel` block
  const Box& window;
  const std::vector<Value>& indices;
  const Value& mask;
};

/// Safe to use from several threads. Elements that are masked off or out of range are left alone.
class Buffer {
 public:
  /// With no placement, the buffer has memory of its own. A watched one throws an Error at a race, and where an element
  /// is read that holds nothing yet.
  Buffer(Tensor tensor, std::vector<int64_t> shape, std::optional<Placement> placement, bool is_watched);

  /// Nothing can change the elements: this is an input, and its memory is apart from all that is written.
  bool is_constant() const { return is_constant_; }
  void beware_of(const Buffer& other);

  void fill(Number value);
  void fill_padding(Number value);  // and spoils the elements

  Numbers load(const Access& access, const Value& fill);
  /// A scatter's indices come from data, and the language lets them collide.
  void store(const Access& access, const Value& value, bool is_scatter);
  Numbers update(const Access& access, AtomicOp op, const Value& value, const Value& expected);

  /// Whatever comes next is ordered after all accesses so far.
  void synchronize();
  void require_all_written() const;

 private:
  enum Use : uint8_t { loaded = 1, stored = 2, scattered = 4, updated = 8 };

  struct History {
    uint32_t is_written : 1;
    uint32_t uses : 4;       // since the last synchronisation,
    uint32_t is_shared : 1;  // by several runs,
    uint32_t run : 26;       // or else by this one
  };

  struct Place {
    int64_t element;   // in the access's window
    int64_t position;  // in the tensor, as if it were dense
    int64_t offset;    // in memory, in elements
  };

  std::vector<Place> locate(const Access& access) const;
  int64_t offset_of(const std::vector<int64_t>& index) const;
  uint64_t read(int64_t offset) const;
  void write(int64_t offset, uint64_t bits);
  void record(const Access& access, const Place& place, Use use, bool changes);
  std::string element_name(int64_t position) const;
  std::pair<uintptr_t, uintptr_t> byte_range() const;

  Tensor tensor_;
  std::vector<int64_t> shape_;
  int bits_;
  bool is_constant_;
  Encoding encoding_;
  Placement placement_;
  std::vector<std::byte> own_memory_;
  std::vector<History> histories_;  // empty unless watched
  bool is_touched_ = false;         // since the last synchronisation
  std::mutex mutex_;
};

}  // namespace tilec::interpreter
