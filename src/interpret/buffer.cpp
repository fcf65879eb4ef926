#include "interpret/buffer.h"

#include <algorithm>
#include <cstring>
#include <numeric>

namespace tilec::interpreter {
namespace {

constexpr uint32_t run_mask = (1U << 26) - 1;

int64_t product(const std::vector<int64_t>& extents) {
  return std::accumulate(extents.begin(), extents.end(), int64_t{1}, saturating_product);
}

void each_index(const std::vector<int64_t>& shape, const std::function<void(const std::vector<int64_t>&)>& action) {
  std::vector<int64_t> index(shape.size());
  for (int64_t left = product(shape); left > 0; --left) {
    action(index);
    for (size_t d = shape.size(); d-- > 0 && ++index[d] == shape[d];) index[d] = 0;
  }
}

template <class T>
uint64_t read_as(const std::byte* base, int64_t offset) {
  T bits;
  std::memcpy(&bits, base + offset * int64_t{sizeof(T)}, sizeof(T));
  return bits;
}

template <class T>
void write_as(std::byte* base, int64_t offset, uint64_t bits) {
  const auto narrow = static_cast<T>(bits);
  std::memcpy(base + offset * int64_t{sizeof(T)}, &narrow, sizeof(T));
}

Number updated_value(AtomicOp op, Scalar type, Number old, Number value, Number expected) {
  const auto arithmetic = [&](Op operation) {
    const Scalar wide = widened(type);
    const Number operands[] = {convert(type, wide, old), convert(type, wide, value)};
    return convert(wide, type, apply(operation, wide, wide, operands));
  };
  switch (op) {
    case AtomicOp::add: return arithmetic(Op::add);
    case AtomicOp::min: return arithmetic(Op::min);
    case AtomicOp::max: return arithmetic(Op::max);
    case AtomicOp::bit_and: return arithmetic(Op::bit_and);
    case AtomicOp::bit_or: return arithmetic(Op::bit_or);
    case AtomicOp::bit_xor: return arithmetic(Op::bit_xor);
    case AtomicOp::cas: return to_bits(type, old) == to_bits(type, expected) ? value : old;
    case AtomicOp::exchange: break;
  }
  return value;
}

}  // namespace

Buffer::Buffer(Tensor tensor, std::vector<int64_t> shape, std::optional<Placement> placement, bool is_watched)
    : tensor_(std::move(tensor)),
      shape_(std::move(shape)),
      bits_(bits_of(tensor_->type)),
      is_constant_(tensor_->role == Role::input) {
  if (placement) {
    placement_ = std::move(*placement);
    encoding_ = tensor_->encoding;
  } else {
    bits_ = std::max(bits_, 8);
    own_memory_.resize(saturating_product(product(shape_), bits_ / 8));
    placement_ = {own_memory_.data(), shape_, shape_};
    std::exclusive_scan(shape_.rbegin(), shape_.rend(), placement_.strides.rbegin(), int64_t{1}, saturating_product);
  }
  if (is_watched && !is_constant_) {
    histories_.resize(product(shape_), History{.is_written = tensor_->role == Role::inout});
  }
}

std::pair<uintptr_t, uintptr_t> Buffer::byte_range() const {
  const int bytes = bytes_of(tensor_->type);
  auto first = reinterpret_cast<uintptr_t>(placement_.base);
  uintptr_t last = first + bytes - 1;
  for (size_t d = 0; d < placement_.extents.size(); ++d) {
    (placement_.strides[d] < 0 ? first : last) += (placement_.extents[d] - 1) * placement_.strides[d] * bytes;
  }
  return {first, last};
}

void Buffer::beware_of(const Buffer& other) {
  const auto [first, last] = byte_range();
  const auto [other_first, other_last] = other.byte_range();
  if (other.tensor_->role != Role::input && first <= other_last && other_first <= last) is_constant_ = false;
}

int64_t Buffer::offset_of(const std::vector<int64_t>& index) const {
  int64_t offset = 0;
  const size_t rank = placement_.strides.size();
  for (size_t d = 0; d < rank; ++d) {
    int64_t stored = 0;
    if (encoding_.empty()) {
      stored = index[d];
    } else {
      for (const IndexDigit& digit : encoding_[d]) {
        const int64_t quotient = index[digit.index] / digit.divisor;
        stored ^= digit.modulus == 0 ? quotient : quotient % digit.modulus;
      }
    }
    if (bits_ != 4) {
      offset += stored * placement_.strides[d];
    } else {
      offset += d + 1 < rank ? 2 * stored * placement_.strides[d] : stored / 2 * 2 * placement_.strides[d] + stored % 2;
    }
  }
  return offset;
}

std::vector<Buffer::Place> Buffer::locate(const Access& access) const {
  std::vector<Value> parts;
  std::vector<Series> series;
  parts.reserve(shape_.size());
  series.reserve(shape_.size());
  for (const Value& index : access.indices) series.push_back(parts.emplace_back(index.over(access.window)).series());
  const Value mask = access.mask.over(access.window);
  const Series enabled = mask.series();

  const int64_t count = count_of(access.window);
  std::vector<Place> places;
  places.reserve(count);
  std::vector<int64_t> index(shape_.size());
  for (int64_t element = 0; element < count; ++element) {
    bool exists = enabled[element].i != 0;
    int64_t position = 0;
    for (size_t d = 0; exists && d < index.size(); ++d) {
      index[d] = series[d][element].i;
      exists = index[d] >= 0 && index[d] < shape_[d];
      if (exists) position = position * shape_[d] + index[d];
    }
    if (exists) places.push_back({element, position, offset_of(index)});
  }
  return places;
}

uint64_t Buffer::read(int64_t offset) const {
  switch (bits_) {
    case 4: return read_as<uint8_t>(placement_.base, offset >> 1) >> (offset & 1) * 4 & 0xf;
    case 8: return read_as<uint8_t>(placement_.base, offset);
    case 16: return read_as<uint16_t>(placement_.base, offset);
    case 32: return read_as<uint32_t>(placement_.base, offset);
    default: return read_as<uint64_t>(placement_.base, offset);
  }
}

void Buffer::write(int64_t offset, uint64_t bits) {
  switch (bits_) {
    case 4: {
      const uint64_t neighbour = read(offset ^ 1);
      const uint64_t byte = (offset & 1) == 0 ? neighbour << 4 | bits : bits << 4 | neighbour;
      return write_as<uint8_t>(placement_.base, offset >> 1, byte);
    }
    case 8: return write_as<uint8_t>(placement_.base, offset, bits);
    case 16: return write_as<uint16_t>(placement_.base, offset, bits);
    case 32: return write_as<uint32_t>(placement_.base, offset, bits);
    default: return write_as<uint64_t>(placement_.base, offset, bits);
  }
}

void Buffer::fill(Number value) {
  const uint64_t bits = to_bits(tensor_->type, value);
  each_index(shape_, [&](const std::vector<int64_t>& index) { write(offset_of(index), bits); });
  for (History& history : histories_) history.is_written = true;
}

void Buffer::fill_padding(Number value) {
  std::vector<int64_t> stored_shape = placement_.extents;
  if (bits_ == 4 && !stored_shape.empty()) stored_shape.back() *= 2;
  if (product(stored_shape) == product(shape_)) return;
  auto plain = std::make_shared<TensorInfo>(*tensor_);
  plain->encoding.clear();
  Buffer(plain, stored_shape, placement_, false).fill(value);
}

Numbers Buffer::load(const Access& access, const Value& fill) {
  const std::vector<Place> places = locate(access);
  Numbers results = fill.elements(access.window);
  std::unique_lock lock(mutex_, std::defer_lock);
  if (tensor_->role != Role::input) lock.lock();
  for (const Place& place : places) {
    if (!histories_.empty()) record(access, place, loaded, false);
    results[place.element] = from_bits(tensor_->type, read(place.offset));
  }
  return results;
}

void Buffer::store(const Access& access, const Value& value, bool is_scatter) {
  const std::vector<Place> places = locate(access);
  const Value part = value.over(access.window);
  const Series elements = part.series();
  std::vector<uint64_t> bits(places.size());
  for (size_t i = 0; i < places.size(); ++i) bits[i] = to_bits(tensor_->type, elements[places[i].element]);
  const std::scoped_lock lock(mutex_);
  for (size_t i = 0; i < places.size(); ++i) {
    const Place& place = places[i];
    if (!histories_.empty()) record(access, place, is_scatter ? scattered : stored, read(place.offset) != bits[i]);
    write(place.offset, bits[i]);
  }
}

Numbers Buffer::update(const Access& access, AtomicOp op, const Value& value, const Value& expected) {
  const std::vector<Place> places = locate(access);
  const Numbers values = value.elements(access.window);
  const Numbers expectations = expected.elements(access.window);
  const Scalar type = tensor_->type;
  Numbers olds(values.size(), from_bits(type, 0));
  const std::scoped_lock lock(mutex_);
  for (const Place& place : places) {
    if (!histories_.empty()) record(access, place, updated, true);
    const int64_t i = place.element;
    olds[i] = from_bits(type, read(place.offset));
    write(place.offset, to_bits(type, updated_value(op, type, olds[i], values[i], expectations[i])));
  }
  return olds;
}

// Runs may share an element if they all use it in one way, and if plain stores agree on its value.
void Buffer::record(const Access& access, const Place& place, Use use, bool changes) {
  History& history = histories_[place.position];
  const uint32_t run = static_cast<uint32_t>(access.run) & run_mask;
  if (history.uses != 0 && (history.is_shared || history.run != run)) {
    if (history.uses != use || (use == stored && changes)) {
      const bool is_read = ((history.uses | use) & loaded) != 0;
      throw Error(access.where, "race on '{}': one run of this 'parallel' block writes it, and another {}",
                  element_name(place.position), is_read ? "reads it" : "writes it too")
          .help("{}", is_read ? "runs take place in any order; read it in a later 'parallel' block"
                              : "give each run elements of its own, or use only atomics on this one");
    }
    history.is_shared = true;
  }
  if (!history.is_written && (use == loaded || use == updated)) {
    throw Error(access.where, "'{}' is read before anything is stored in it", element_name(place.position))
        .note(tensor_->where, "'{}' has no starting value", tensor_->name)
        .help("give it one with '= 0'");
  }
  history.is_written = true;
  history.uses |= use;
  history.run = run;
  is_touched_ = true;
}

void Buffer::synchronize() {
  if (!std::exchange(is_touched_, false)) return;
  for (History& history : histories_) history = {.is_written = history.is_written};
}

void Buffer::require_all_written() const {
  const auto is_unwritten = [](const History& history) { return !history.is_written; };
  const auto first = std::ranges::find_if(histories_, is_unwritten);
  if (first == histories_.end()) return;
  throw Error(tensor_->where, "{} of the {} elements of the output '{}' are never written, the first being '{}'",
              std::ranges::count_if(histories_, is_unwritten), histories_.size(), tensor_->name,
              element_name(first - histories_.begin()))
      .help("store every element, or give the output a starting value with '= 0'");
}

std::string Buffer::element_name(int64_t position) const {
  std::vector<std::string> indices(shape_.size());
  for (size_t d = shape_.size(); d-- > 0; position /= shape_[d]) indices[d] = std::to_string(position % shape_[d]);
  return text("{}[{}]", tensor_->name, join(indices));
}

}  // namespace tilec::interpreter
