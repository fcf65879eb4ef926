// Matrix instructions: ldmatrix, stmatrix, mma.sync and wgmma.
#include <bit>
#include <cmath>
#include <cstring>

#include "emulator/ptx.h"

namespace tilec::emulator {
namespace {

constexpr int warp_lanes = 32, row_bytes = 16;

struct Position {
  int row, column;
};

/// One warp's share of a product. Sums of 8-bit integers over so short a depth are exact in floats.
class Product {
 public:
  Product(int rows, int columns, int depth) : rows_(rows), columns_(columns), depth_(depth) {}

  float& a(int row, int k) { return a_[(row * depth_) + k]; }
  float& b(int k, int column) { return b_[(k * columns_) + column]; }

  void multiply() {
    constexpr int width = 8;  // every instruction's columns come in eights, which the compiler turns into vectors
    for (int row = 0; row < rows_; ++row) {
      for (int column = 0; column < columns_; column += width) {
        std::array<float, width> sums{};
        for (int k = 0; k < depth_; ++k) {
          const float left = a(row, k);
          const float* right = &b(k, column);
          for (int i = 0; i < width; ++i) sums[i] += left * right[i];
        }
        std::memcpy(&d_[(row * columns_) + column], sums.data(), sizeof sums);
      }
    }
  }

  /// The bits of an accumulator after one element of the product is added.
  std::uint32_t added_to(std::uint32_t sum, const Type& type, Position at) const {
    const float term = d_[(at.row * columns_) + at.column];
    if (type.is_float()) return std::bit_cast<std::uint32_t>(std::bit_cast<float>(sum) + term);
    return sum + static_cast<std::int32_t>(term);
  }

 private:
  int rows_, columns_, depth_;
  // No thread is suspended while it has a Product.
  static inline thread_local std::array<float, 32 * 32> a_;
  static inline thread_local std::array<float, 32 * 256> b_, d_;
};

struct Form {
  int m = 0, n = 0, k = 0;
  Type sum, a, b;
};

Form take_form(Instruction& instruction) {
  Form form;
  std::erase_if(instruction.modifiers, [&](const std::string& shape) {
    if (!shape.starts_with('m') || shape.find_first_not_of("mnk0123456789") != std::string::npos) return false;
    const auto size = [&](char letter) { return std::stoi(shape.substr(shape.find(letter) + 1)); };
    form = {size('m'), size('n'), size('k')};
    return true;
  });
  form.sum = instruction.take_type();
  form.a = instruction.take_type();
  form.b = instruction.take_type();
  instruction.require(form.sum.bits == std::max(form.a.bits, 32) && form.a.bits == form.b.bits && form.k <= 32);
  return form;
}

float element_of(std::uint64_t word, const Type& type, int index) {
  word >>= index * type.bits;
  if (type.bits == 16 && type.exponent_bits == 8) return std::bit_cast<float>(static_cast<std::uint32_t>(word << 16));
  return static_cast<float>(type.decode(word));
}

// ---- NVIDIA's fragments. Four lanes share a row; A's registers go down, then along.

Position accumulator_position(int lane, int index) {
  return {(lane / 4) + (index / 2 % 2 * 8), (index / 4 * 8) + (lane % 4 * 2) + (index % 2)};
}

void gather_a(Product& product, const Step& step, const Type& type) {
  const int per_word = 32 / type.bits;
  for (int lane = 0; lane < warp_lanes; ++lane) {
    for (int r = 0; std::cmp_less(r, step.elements(1)); ++r) {
      const std::uint64_t word = step.lane(lane).get(1, r);
      for (int e = 0; e < per_word; ++e)
        product.a((lane / 4) + (r % 2 * 8), (((r / 2 * 4) + (lane % 4)) * per_word) + e) = element_of(word, type, e);
    }
  }
}

void multiply_in_warp(Step& step, const Form& form) {
  if (!step.meet_whole_warp()) return;
  Product product(form.m, form.n, form.k);
  gather_a(product, step, form.a);
  const int per_word = 32 / form.b.bits;
  for (int lane = 0; lane < warp_lanes; ++lane) {
    for (int r = 0; std::cmp_less(r, step.elements(2)); ++r) {
      const std::uint64_t word = step.lane(lane).get(2, r);
      for (int e = 0; e < per_word; ++e)
        product.b((((r * 4) + (lane % 4)) * per_word) + e, lane / 4) = element_of(word, form.b, e);
    }
  }
  product.multiply();
  for (int lane = 0; lane < warp_lanes; ++lane) {
    Step& own = step.lane(lane);
    for (int i = 0; i < 4; ++i) own.set(0, i, product.added_to(own.get(3, i), form.sum, accumulator_position(lane, i)));
  }
  ++step.machine.statistics().matrix_instructions;
}

/// A register holds one f64, so each element of the result can be read straight from the lanes.
void multiply_doubles(Step& step, const Form& form) {
  if (!step.meet_whole_warp()) return;
  const auto at = [&](int lane, int operand, int r) { return std::bit_cast<double>(step.lane(lane).get(operand, r)); };
  for (int lane = 0; lane < warp_lanes; ++lane) {
    for (int i = 0; i < form.m / 4; ++i) {
      const auto [row, column] = accumulator_position(lane, i);
      double sum = at(lane, 3, i);
      for (int k = 0; k < form.k; ++k)
        sum = std::fma(at((row % 8 * 4) + (k % 4), 1, (k / 4 * 2) + (row / 8)), at((column * 4) + (k % 4), 2, k / 4),
                       sum);
      step.lane(lane).set(0, i, std::bit_cast<std::uint64_t>(sum));
    }
  }
  ++step.machine.statistics().matrix_instructions;
}

Action decode_mma(Instruction& instruction) {
  const Form form = take_form(instruction);
  instruction.take_type();
  const auto& operands = instruction.operands;
  const bool is_f64 = form.a.bits == 64;
  const std::size_t b_registers = form.k * std::min(form.b.bits, 32) / 128;
  const std::size_t halves = form.m / 8;
  instruction.require(instruction.take("row") && instruction.take("col") && form.n == 8 &&
                      (form.m == 16 || (is_f64 && form.m == 8 && form.k == 4)) &&
                      (b_registers == 1 || b_registers == 2) && operands.size() == 4 &&
                      operands[0].size() == 2 * halves && operands[1].size() == halves * b_registers &&
                      operands[2].size() == b_registers && operands[3].size() == 2 * halves);
  return [=](Step& step) { is_f64 ? multiply_doubles(step, form) : multiply_in_warp(step, form); };
}

// ---- ldmatrix and stmatrix

/// Lane 8m + r gives the address of row r of matrix m. A load is one access by the warp, which all its lanes know of.
void move_matrices(Step& step, int count, bool transposed, bool store) {
  if (!step.meet_whole_warp()) return;
  Machine& machine = step.machine;
  Moment together;
  for (int lane = 0; lane < warp_lanes; ++lane) together = step.lane(lane).thread.observer.advance_warp();
  std::array<SharedPlace, warp_lanes> places{};
  for (int lane = 0; lane < 8 * count; ++lane) places.at(lane) = step.shared_place(step.lane(lane).get(store ? 0 : 1));
  std::array<std::array<std::uint16_t, 8>, warp_lanes> rows{};
  const auto halves = [&](int lane, int matrix, int half) -> std::uint16_t& {
    const int across = (lane % 4 * 2) + half;
    return transposed ? rows[(8 * matrix) + across][lane / 4] : rows[(8 * matrix) + (lane / 4)][across];
  };
  for (int i = 0; store && i < warp_lanes * count; ++i) {
    const std::uint32_t word = step.lane(i / count).get(1, i % count);
    halves(i / count, i % count, 0) = word;
    halves(i / count, i % count, 1) = word >> 16;
  }
  for (int lane = 0; lane < 8 * count; ++lane) {
    Thread& by = step.lane(lane).thread;
    void* row = machine.access_shared(places.at(lane), row_bytes, row_bytes, store ? Touch::write : Touch::read, by,
                                      store ? by.observer.now() : together);
    std::memcpy(store ? row : &rows.at(lane), store ? &rows.at(lane) : row, row_bytes);
    by.warp->banks.record(0, lane, places.at(lane).offset, row_bytes);
  }
  step.thread.warp->banks.flush(machine.statistics());
  for (int i = 0; !store && i < warp_lanes * count; ++i)
    step.lane(i / count).set(0, i % count,
                             halves(i / count, i % count, 0) | std::uint32_t{halves(i / count, i % count, 1)} << 16);
}

Action decode_matrix_move(Instruction& instruction, bool store) {
  const int count = 1 << (instruction.take_one_of({"x2", "x4"}) + 1);
  const bool transposed = instruction.take("trans");
  instruction.ignore({"x1", "m8n8", "b16"});
  instruction.require(instruction.take_one_of({"shared", "shared::cta"}) >= 0 && instruction.operands.size() == 2 &&
                      std::cmp_equal(instruction.operands[store ? 1 : 0].size(), count));
  return [=](Step& step) { move_matrices(step, count, transposed, store); };
}

// ---- wgmma. Each warp works out its 16 rows at once; the histories report whoever looks or writes too soon.

struct Descriptor {
  std::uint32_t start, leading, stride, width;  // in bytes; a width of 16 is no swizzle

  Descriptor(const Machine& machine, std::uint64_t bits)
      : start(field(bits, 0)),
        leading(field(bits, 16)),
        stride(field(bits, 32)),
        width(bits >> 62 == 0 ? 16 : 256 >> (bits >> 62)) {
    if ((bits & 0x3FFFC000C000C000) != 0)
      machine.fail(text("the wgmma descriptor {:#x} has a base offset or reserved bits", bits));
  }

  /// Of the 16 bytes that run from (mn, k) along the major dimension. Positions along it are in bytes.
  std::uint32_t address(std::uint32_t mn, std::uint32_t k, bool mn_major) const {
    if (width == 16)
      return start + (mn_major ? (k % 8 * 16) + (mn / 16 * stride) + (k / 8 * leading)
                               : (mn % 8 * 16) + (mn / 8 * stride) + (k / 16 * leading));
    const std::uint32_t plain =
        start + (mn_major ? (mn % width) + (mn / width * leading) + (k % 8 * width) + (k / 8 * stride)
                          : (mn % 8 * width) + (mn / 8 * stride) + k);
    return plain ^ (plain >> 3 & (width - 16));
  }

 private:
  static std::uint32_t field(std::uint64_t bits, int shift) { return (bits >> shift & 0x3FFF) << 4; }
};

/// Calls `put(mn, k, value)` for every element of an operand in shared memory.
template <class Put>
void read_operand(Step& step, std::size_t operand, const Type& type, int size, bool mn_major, Token token,
                  const Put& put) {
  const Descriptor descriptor(step.machine, step.get(operand));
  const int bytes = type.bytes();
  const int run = row_bytes / bytes;
  for (int mn = 0; mn < size; mn += mn_major ? run : 1) {
    for (int k = 0; k < 2 * run; k += mn_major ? 1 : run) {
      const std::uint32_t address = descriptor.address(mn_major ? mn * bytes : mn, mn_major ? k : k * bytes, mn_major);
      std::array<std::uint64_t, 2> words{};
      std::memcpy(words.data(),
                  step.machine.access_shared(step.shared_place(address), row_bytes, row_bytes, Touch::product_read,
                                             step.thread, {0, token}),
                  row_bytes);
      for (int e = 0; e < run; ++e)
        put(mn_major ? mn + e : mn, mn_major ? k : k + e, element_of(words[e / (run / 2)], type, e % (run / 2)));
    }
  }
}

void lend_register(Step& step, const void* address, bool accumulator) {
  const std::size_t depth = step.thread.fiber->depth_of(address);
  if (depth >= Fiber::stack_bytes) step.machine.fail("a wgmma's accumulators must be local variables");
  if (const char* problem = step.thread.registers.lend(depth, accumulator)) step.machine.fail(problem);
}

/// Checks that the lanes agree on every operand but their registers, and notes it for the rest of the warpgroup.
void check_uniform(const Step& step) {
  std::uint64_t& digest = step.thread.warp->product_digest;
  digest = (digest * 1000003) + step.machine.site();
  for (std::size_t operand = step.elements(1) == 1 ? 1 : 2; operand < step.operands(); ++operand) {
    digest = (digest * 1000003) + step.get(operand);
    for (int lane = 0; lane < warp_lanes; ++lane) {
      if (step.lane(lane).get(operand) != step.get(operand))
        step.machine.fail("divergent collective: the lanes give a wgmma different operands");
    }
  }
}

void multiply_in_warpgroup(Step& own, const Form& form) {
  own.thread.watched_frame = nullptr;
  for (const void* address : own.thread.watched_reads) lend_register(own, address, false);
  own.thread.watched_reads.clear();
  if (!own.meet_whole_warp()) return;
  Step& step = own.lane(warp_lanes - 1);  // the lane least likely to have been the only one to wait
  check_uniform(step);
  const Token token = step.machine.history().start_operation();
  step.thread.warp->products.add(token);
  const bool a_in_registers = step.elements(1) > 1;
  const bool transposable = form.a.bits == 16;
  const int first_row = step.thread.index / warp_lanes % 4 * 16;
  const float sign = form.sum.is_float() && static_cast<int>(step.get(4) ^ step.get(5)) < 0 ? -1 : 1;
  Product product(16, form.n, form.k);
  if (a_in_registers) {
    gather_a(product, step, form.a);
  } else {
    read_operand(step, 1, form.a, form.m, transposable && step.get(6) != 0, token, [&](int row, int k, float value) {
      if (row / 16 * 16 == first_row) product.a(row - first_row, k) = value;
    });
  }
  read_operand(step, 2, form.b, form.n, transposable && step.get(step.operands() - 1) != 0, token,
               [&](int column, int k, float value) { product.b(k, column) = sign * value; });
  product.multiply();
  const bool accumulate = step.get(3) != 0;
  for (int lane = 0; lane < warp_lanes; ++lane) {
    for (int i = 0; i < form.n / 2; ++i) {
      auto* sum = static_cast<std::uint32_t*>(step.lane(lane).output(0, i));
      lend_register(step.lane(lane), sum, true);
      *sum = product.added_to(accumulate ? *sum : 0, form.sum, accumulator_position(lane, i));
    }
  }
  ++step.machine.statistics().matrix_instructions;
}

void await_products(Step& step) {
  step.thread.registers.wait(step.get(0));
  const Moment together = step.thread.observer.advance_warp();
  if (!step.meet_whole_warp()) return;
  for (const Token token : step.thread.warp->products.wait(step.get(0))) step.machine.history().finish(token, together);
}

Action decode_wgmma(Instruction& instruction) {
  const auto& operands = instruction.operands;
  if (instruction.take("fence")) {
    return [](Step& step) {
      step.thread.registers.fence(step.thread.fiber->depth_of(&step));
      step.meet_whole_warp();
    };
  }
  if (instruction.take("commit_group")) {
    return [](Step& step) {
      step.thread.registers.commit();
      if (step.meet_whole_warp()) step.thread.warp->products.commit();
    };
  }
  if (operands.size() == 1 && instruction.take("wait_group")) return await_products;
  const Form form = take_form(instruction);
  const int n_step = form.sum.is_float() || form.n <= 32 ? 8 : 16;
  instruction.require(instruction.take("mma_async") && form.m == 64 && form.n % n_step == 0 && form.n <= 256 &&
                      form.k * form.a.bits == 256 && operands.size() >= 4 &&
                      std::cmp_equal(operands[0].size(), form.n / 2));
  const bool a_in_registers = operands[1].size() == 4;
  const std::size_t scales = form.sum.is_float() ? 2 : 0;
  const std::size_t transposes = form.a.bits != 16 ? 0 : a_in_registers ? 1 : 2;
  instruction.require(operands.size() == 4 + scales + transposes && (a_in_registers || operands[1].size() == 1));
  return [=](Step& step) { multiply_in_warpgroup(step, form); };
}

}  // namespace

Action decode_matrix(Instruction& instruction) {
  const std::string& name = instruction.name;
  if (name == "watch_operands") return [](Step& step) { step.thread.watched_frame = step.thread.frame[0]; };
  if (Action action = decode_wave_matrix(instruction)) return action;
  if (!instruction.take("sync") || !instruction.take("aligned")) return {};
  if (name == "mma") return decode_mma(instruction);
  if (name == "wgmma") return decode_wgmma(instruction);
  if (name == "ldmatrix" || name == "stmatrix") return decode_matrix_move(instruction, name == "stmatrix");
  return {};
}

}  // namespace tilec::emulator
