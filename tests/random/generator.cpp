// The generator's choices of sizes, types, tensors and knobs.
#include "random/generator.h"

#include <algorithm>

namespace tilec::test {

using enum Scalar;

Indices operator+(Indices a, const Indices& b) {
  for (const Index& index : b - a) a.push_back(index);
  return a;
}

Indices operator-(Indices a, const Indices& b) {
  return those(std::move(a), [&](const Index& index) { return std::ranges::find(b, index) == b.end(); });
}

Indices those(Indices indices, const std::function<bool(const Index&)>& test) {
  std::erase_if(indices, std::not_fn(test));
  return indices;
}

std::string names(const Indices& indices) {
  std::vector<std::string> parts;
  for (const Index& index : indices) parts.push_back(index.name);
  return join(parts);
}

Generator::Generator(uint64_t seed, int shortening, bool is_brief)
    : random_(seed),
      is_aligned_(chance(50)),
      favours_products_(chance(40)),
      has_parameters_(chance(40)),
      written_percent_(one_of({0, 0, 60, 100})),
      shortening_(shortening),
      is_brief_(is_brief) {}

Program Generator::run() {
  blocks_ = is_brief_ ? 1 : one_of({1, 1, 1, 1, 2, 2, 3});
  for (block_ = 1; block_ <= blocks_; ++block_) {
    host_statements();
    readable_.insert(readable_.end(), being_written_.begin(), being_written_.end());
    being_written_.clear();
  }
  using enum ScheduleBlock::Home;
  program_.block = {one_of({kernels_file, kernels_file, library_file, own_file}), chance(50), chance(50), chance(50)};
  program_.imports = chance(25);
  program_.prefers_in_place = chance(50);
  return program_;
}

Indices Generator::shuffled(Indices indices) {
  for (size_t left = indices.size(); left > 1; --left) std::swap(indices[left - 1], indices[below(left)]);
  return indices;
}

Indices Generator::some_of(const Indices& indices, int percent) {
  Indices some;
  for (const Index& index : indices) {
    if (chance(percent)) some.push_back(index);
  }
  return some;
}

Size Generator::pick_size(int64_t most) {
  most = std::max(most / shortening_, std::min<int64_t>(most, 3));
  const Size earlier = program_.sizes.empty() ? Size{} : one_of(program_.sizes);
  if (earlier.value > most / 4 && earlier.value <= most && chance(30)) return earlier;
  int64_t value = chance(60) ? most - below(most / 2 + 1) : 1 + below(most);
  const int unit = is_aligned_ ? one_of({8, 16, 16, 32, 64}) : one_of({1, 1, 1, 4});
  if (value >= unit) value -= value % unit;
  if (chance(2)) value = 0;
  const Size size = {fresh("N"), value, value > 0 && chance(20)};
  if (size.is_constant) add_parameter(size.name, std::to_string(value), std::to_string(value + 1));
  return program_.sizes.emplace_back(size);
}

int64_t Generator::room(const Indices& axes) const {
  int64_t elements = 60'000;
  for (const Index& index : scope_.ranges + axes) elements /= std::max<int64_t>(index.size.value, 1);
  return std::max<int64_t>(elements, 2);
}

Scalar Generator::wide_type() { return one_of({f32, f32, f32, f32, f32, i32, i32, i32, i64, u32, u64, f64}); }

Scalar Generator::any_type() {
  if (chance(55)) return wide_type();
  return one_of({bf16, bf16, bf16, f16, f16, tf32, i8, u8, i16, u16, i4, u4, f8e4m3, f8e5m2, f8e4m3fnuz, f8e5m2fnuz});
}

ProgramTensor& Generator::add_tensor(Role role, Scalar type, std::vector<Size> shape) {
  using enum Placement;
  ProgramTensor tensor = {fresh(role == Role::input ? "x" : "y"), type, role, std::move(shape)};
  tensor.type_name = type == tf32 ? "tf32" : type_name(type);  // its data would make a parameter f32
  if (role != Role::scratch) {
    tensor.placement = is_aligned_ ? one_of({dense, dense, pitched, pitched, transposed})
                                   : one_of({dense, dense, pitched, transposed, misaligned, strided});
    if (!tensor.shape.empty() && tensor.shape.size() <= 2 && bits_of(type) > 4 && type != Scalar::boolean &&
        chance(4)) {
      using enum Packing;
      tensor.packing = tensor.shape.size() == 1 ? paired : one_of({blocked, swizzled});
      tensor.encoding = tensor.packing == paired    ? parameter("Pairs", "Fours")
                        : tensor.packing == blocked ? parameter(one_of({"Blocked<3>", "Blocked<3, 8>"}), "Blocked")
                                                    : parameter("Swizzled", "Blocked");
    }
  }
  tensor.repeats = role == Role::input && !tensor.shape.empty() && chance(2);
  tensor.lo = is_signed(type) ? -3 : 0;
  tensor.hi = type == Scalar::boolean ? 2 : 4;
  tensor.seed = random_();
  return program_.tensors.emplace_back(std::move(tensor));
}

/// A block may set a knob only once, but a `--set` line overrides it.
void Generator::add_setting(const std::string& subject, const std::string& knob, const std::string& value) {
  const std::string numbered = text("{}.{}", block_, knob);
  const bool is_written = chance(written_percent_) && written_knobs_.insert(numbered).second;
  program_.settings.push_back({subject, text("{}={}", block_ == 1 && chance(50) ? knob : numbered, value), is_written});
}

void Generator::pin_whole_axis(const Index& axis) {
  const int often = axis.size.value > 64 ? 3 : 1;
  pin(axis.name, "tile", 8, {16, 32, 64, 256});
  pin(axis.name, "stages", 8, {1, 2, 3, 4});
  pin(axis.name, "unroll", 3, {1, 2, 4});
  pin(axis.name, "place", 2 * often, {"registers", "shared"});
  if (axis.size.value <= 16 && room({}) < 100) return;  // there would be thousands of blocks with nothing to do
  switch (below(3)) {
    case 0: return pin(axis.name, "cluster", 8 * often, {2, 4, 8});
    case 1: return pin(axis.name, "split", 8 * often, {1, 2, 3, 5});
    default: return pin(axis.name, "span", 5 * often, {64, 128, 1024});
  }
}

void Generator::pin_tensor(const std::string& name, int percent) {
  pin(name, "via", percent, {"direct", "async", "tma"});
  pin(name, "swizzle", percent / 2, {0, 32, 64, 128});
  pin(name, "evict", 2, {"first", "last", "normal"});
}

void Generator::pin_block(const Indices& levels) {
  const auto set = [&](int percent, const char* knob, const auto& value) {
    if (chance(percent)) add_setting("parallel", knob, text("{}", value));
  };
  set(25, "warps", one_of({1, 2, 4, 4, 8, 8, 16}));
  set(20, "persistent", chance(75));
  set(favours_products_ ? 20 : 0, "specialize", chance(60));
  set(favours_products_ ? 10 : 0, "overlap", chance(40));
  set(favours_products_ ? 10 : 0, "keep", chance(40));
  if (levels.size() < 2 || levels[0].is_implied) return;
  set(20, "order", text("[{}]", names(shuffled(levels))));
  set(15, "group", one_of({1, 2, 3, 8}));
  set(8, "flatten", chance(60));
  pin(one_of(levels).name, "cluster", favours_products_ ? 15 : 0, {1, 2, 2, 2});
}

// Nested axes multiply, and now and then to more than an emulator can walk in minutes.
Program generate(uint64_t seed, bool is_brief) {
  const double most_loaded = is_brief ? 1e5 : 5e6;
  for (int shortening = 1;; ++shortening) {
    Generator generator(seed, shortening, is_brief);
    Program program = generator.run();
    if (generator.loaded() <= most_loaded) return program;
  }
}

}  // namespace tilec::test
