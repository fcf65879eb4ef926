// The index analyses against brute force: whatever they claim must hold at every point.
#include <doctest/doctest.h>

#include <random>

#include "analysis/bounds.h"

namespace tilec {
namespace {

/// `for start in 0..N step 8 { for i in 0..8 { ... } }`, with N at most 40.
struct Nest {
  Kernel kernel;
  Values sample;
  Facts facts{kernel, sample, Assume::nothing};
  Bounds bounds{facts};
  Symbol size = make_symbol("N", Scalar::index), start = make_symbol("start", Scalar::index),
         i = make_symbol("i", Scalar::index);

  Nest() {
    bounds.confine(ref(size), integer(0), integer(41));
    bounds.learn(Stmt(Loop{start, integer(0), ref(size), integer(8), {}}));
    bounds.confine(ref(i), integer(0), integer(8));
  }

  Expr draw(std::mt19937& random, int depth) const {
    constexpr std::array ops{Op::add, Op::sub, Op::mul, Op::div, Op::mod, Op::cdiv, Op::min, Op::max, Op::bit_xor};
    constexpr std::array numbers{-3, 0, 1, 2, 3, 4, 8, 16};
    const Expr number = integer(numbers.at(random() % numbers.size()));
    if (depth == 0) return std::array{ref(size), ref(start), ref(i), number}.at(random() % 4);
    const Op op = ops.at(random() % ops.size());
    const Expr left = draw(random, depth - 1);
    return make(op, {left, random() % 2 == 0 ? number : draw(random, depth - 1)});
  }

  bool always(const std::function<bool(const Values&)>& holds) const {
    for (const int64_t n : {1, 7, 8, 9, 23, 40}) {
      for (int64_t point = 0; point < (n + 7) / 8 * 8; ++point) {
        if (!holds({{size, {.i = n}}, {start, {.i = point / 8 * 8}}, {i, {.i = point % 8}}})) return false;
      }
    }
    return true;
  }
};

TEST_CASE("simplified indices keep their values and stay within their intervals") {
  Nest nest;
  std::mt19937 random(1);
  for (int trial = 0; trial < 3000; ++trial) {
    const Expr index = nest.draw(random, 3);
    const Expr simple = nest.bounds.simplified(index);
    const Interval range = nest.bounds.interval(index);
    const bool is_even = nest.bounds.multiple_of(Linear(index), 4);
    const bool holds = nest.always([&](const Values& at) {
      const int64_t value = evaluate(index, at).i;
      return evaluate(simple, at).i == value && value >= range.lo && value <= range.hi && (!is_even || value % 4 == 0);
    });
    REQUIRE_MESSAGE(holds, to_string(index), " became ", to_string(simple));
  }
}

TEST_CASE("what is proved is true") {
  Nest nest;
  std::mt19937 random(2);
  int proved = 0;
  for (int trial = 0; trial < 5000; ++trial) {
    const Expr left = nest.draw(random, 2);
    const Expr claim = less(left, nest.draw(random, 2));
    if (!nest.bounds.proves(claim)) continue;
    ++proved;
    REQUIRE_MESSAGE(nest.always([&](const Values& at) { return evaluate(claim, at).i != 0; }), to_string(claim));
  }
  CHECK(proved > 250);
}

TEST_CASE("the bounds that kernels rely on are proved") {
  Nest nest;
  const Expr start = ref(nest.start), size = ref(nest.size), index = start + ref(nest.i);
  CHECK(nest.bounds.proves(less(start / 8, cdiv(size, integer(8)))));
  CHECK(nest.bounds.proves(at_most(minimum(start + 8, size), size)));
  CHECK(!nest.bounds.proves(less(index, size)));
  CHECK(to_string(nest.bounds.simplified(index % 8)) == "i");
  CHECK(to_string(nest.bounds.simplified(index / 16)) == "start / 16");
}

}  // namespace
}  // namespace tilec
