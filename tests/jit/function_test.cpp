#include <doctest/doctest.h>

#include <thread>

#include "jit/run.h"

namespace tilec::jit {
namespace {

using doctest::Contains;

Function sample(const std::string& file, const std::string& kernel, Options options = {}) {
  return Module::from_file("samples/" + file + ".tile").kernel(kernel, std::move(options));
}

HostTensor floats(const Extents& shape, uint64_t seed = 0) { return random_floats(Scalar::f32, shape, seed); }

void launch(const Function& function, const std::vector<Value>& arguments) { function.launch(arguments); }

/// The message with which a launch is refused.
doctest::String refusal(const Function& function, const std::vector<Value>& arguments) {
  try {
    function.launch(arguments);
  } catch (const Error& error) {
    return error.what();
  }
  return "accepted";
}

void check_against_interpreter(const Function& function, Device& device, const Recipe& recipe) {
  const HostArguments arguments = make_arguments(function, recipe, device);
  const Results results = run(function, device, arguments);
  const Scalar precision = working_precision(check_for(function, recipe, device.target()));
  for (const auto& [name, expected] : run(function, interpreter(), arguments)) {
    CHECK(differences(results.at(name), expected, precision) == "");
  }
}

TEST_CASE("a refusal names the argument and both values, and writes nothing") {
  const Function add = sample("elementwise", "add");
  const HostTensor x = floats({8});
  const HostTensor z = floats({8}, 1);
  const HostTensor before = z.clone();
  const auto with_y = [&](const Value& y) { return refusal(add, {x.view(), y, z.view()}); };
  const auto with_z = [&](const Value& output) { return refusal(add, {x.view(), x.view(), output}); };

  const doctest::String too_short = with_y(x.slice(0, 0, 7).view());
  for (const char* word : {"'y'", "7", "8"}) CHECK(too_short == Contains(word));
  CHECK(with_y({}) == Contains("'y' needs a tensor"));
  CHECK(with_y(1.5) == Contains("'y' needs a tensor"));
  CHECK(with_z(floats({2, 4}).view()) == Contains("'z' must have 1 dimensions, but has 2"));
  CHECK(with_z(HostTensor(Scalar::f16, {8}).view()) == Contains("'z' must hold f32, but holds f16"));
  TensorView changed = x.view();
  changed.device = 1;
  CHECK(with_y(changed) == Contains("'y' must be on the host, but is on GPU 1"));
  changed = x.view();
  changed.data = x.storage() + 2;
  CHECK(with_y(changed) == Contains("'y' must start at a multiple of its 4-byte elements"));
  changed.data = nullptr;
  CHECK(with_y(changed) == Contains("'y' cannot be a tensor"));
  CHECK(with_z(z.slice(0, 0, 8, 0).view()) == Contains("'z' is written, but overlaps itself"));
  CHECK(with_z(x.slice(0, 7, 8, -1).view()) == Contains("'z' is written, but overlaps 'x'"));
  CHECK(refusal(add, {x.view(), x.view(), z.view(), z.view()}) == Contains("takes 3 arguments, but was given 4"));
  CHECK(differences(z, before) == "");
}

TEST_CASE("scalars are checked against their types, and may have defaults") {
  const Function fill = Module::from_source(R"(
    kernel fill(a: i32, b: f32 = 0.5) -> (y: f32[]) { parallel { y[] = a + b; } })")
                            .kernel();
  const HostTensor y;
  launch(fill, {int64_t{2}, {}, y.view()});
  CHECK(y.real(0) == 2.5);
  launch(fill, {int64_t{2}, int64_t{3}, y.view()});
  CHECK(y.real(0) == 5);
  CHECK(refusal(fill, {{}, {}, y.view()}) == Contains("'a' has no default"));
  CHECK(refusal(fill, {1.5, {}, y.view()}) == Contains("'a' is i32, but was given the float 1.5"));
  CHECK(refusal(fill, {int64_t{1} << 31, {}, y.view()}) == Contains("'a' is i32, which cannot hold 2147483648"));
}

TEST_CASE("an output may be an input only where that changes nothing") {
  const auto in_place = [](const std::string& body, const std::string& fill = "") {
    const Function function =
        Module::from_source(text("kernel k(x: f32[N]) -> (y: f32[N]{}) {{ {} }}", fill, body)).kernel();
    const HostTensor x = floats({40});
    const HostTensor expected = run(function, interpreter(), {{"x", x}}).at("y");
    if (refusal(function, {x.view(), x.view()}) == Contains("overlaps 'x'")) return false;
    CHECK(differences(x, expected) == "");
    return true;
  };
  CHECK(in_place("parallel n in tiles(N) { y[n] = 2 * x[n]; }"));
  CHECK(in_place("parallel i in N { y[i] = 2 * x[i]; }"));
  CHECK(in_place("parallel { axis n in N; y[n] = x[n] - max[n](x[n]); }"));
  CHECK(in_place("parallel n in tiles(N) { y[n] = x[n] > 0 ? x[n] : 2 * x[n]; }"));
  CHECK(in_place("parallel i in N { var v = x[i]; if v > 0 { v += x[i]; } y[i] = v; }"));
  CHECK_FALSE(in_place("parallel n in tiles(N) { assert(x[n] < 99, \"large\"); y[n] = 100 * x[n]; }"));
  CHECK_FALSE(in_place("parallel i in N { if x[i] > 99 { print(\"large\", i); } y[i] = 100 * x[i]; }"));
  CHECK_FALSE(in_place("parallel n in tiles(N) { y[n] = 2 * x[n]; }", " = 0"));
  CHECK_FALSE(in_place("parallel n in tiles(N) { y[n] = x[N - 1 - n]; }"));
  CHECK_FALSE(in_place("parallel n in tiles(N) { y[n] = x[n] - max[k in N](x[k]); }"));
  CHECK_FALSE(in_place("parallel n in tiles(N) { y[n] = 1; y[n] += x[n]; }"));
  CHECK_FALSE(in_place("parallel n in tiles(N) { for i in 2 { y[n] = 2 * x[n]; } }"));
  CHECK_FALSE(in_place("parallel n in tiles(N) { y[n] = 1; } parallel n in tiles(N) { y[n] = x[n]; }"));
}

TEST_CASE("each launch infers its own compile-time parameters") {
  const Function width = Module::from_source(R"(
    kernel width<T = f32, D = 1>(x: T[N, D], extra: f32[]?) -> (y: T[N]) {
      parallel n in tiles(N) { if extra { y[n] = -D; } else { y[n] = D; } }
    })")
                             .kernel();
  for (int round = 0; round < 2; ++round) {
    for (const Scalar type : {Scalar::f32, Scalar::f16}) {
      for (const int64_t d : {3, 5}) {
        const HostTensor x(type, {2 + round, d});
        const HostTensor y = run(width, interpreter(), {{"x", x}}).at("y");
        CHECK(y.type() == type);
        CHECK(y.shape() == Extents{2 + round});
        CHECK(y.real(1) == d);
        CHECK(run(width, interpreter(), {{"x", x}, {"extra", HostTensor()}}).at("y").real(1) == -d);
      }
    }
  }
}

TEST_CASE("missing arguments are made from sizes, and from the tensors given") {
  const Function grouped = sample("matmul", "grouped_matmul");
  const HostArguments made = make_arguments(
      grouped,
      {.sizes = {{"M", 9}}, .given = {{"w", HostTensor(Scalar::f16, {3, 4, 5})}}, .integers = {{"at", {0, 9, true}}}});
  const auto& at = std::get<HostTensor>(made.at("at"));
  CHECK(std::get<HostTensor>(made.at("x")).shape() == Extents{9, 5});
  CHECK(std::get<HostTensor>(made.at("x")).type() == Scalar::f16);
  REQUIRE(at.shape() == Extents{4});
  CHECK((at.real(0) == 0 && at.real(1) <= at.real(2) && at.real(3) == 9));
  CHECK_THROWS_WITH(make_arguments(grouped, {.sizes = {{"M", 9}, {"E", 2}}}), Contains("needs a value for K, N"));
  CHECK_THROWS_WITH(make_arguments(grouped, {.sizes = {{"E", 2}}, .given = {{"at", HostTensor(Scalar::i32, {5})}}}),
                    Contains("'E' is given as 2, but the tensors make it 4"));
}

TEST_CASE("the working precision is that of the narrowest value that is computed with") {
  const auto precision = [](const Function& function) { return working_precision(check_for(function, {}, nullptr)); };
  CHECK(precision(sample("matmul", "matmul")) == Scalar::f32);
  CHECK(precision(sample("attention", "attention")) == Scalar::bf16);
  CHECK(precision(sample("elementwise", "add", {.defines = {{"T", "f64"}}})) == Scalar::f64);
}

TEST_SUITE("compiled") {
  TEST_CASE("typical sizes meet a kernel's requirements") {
    const auto source_for = [](const std::string& requirement) {
      const std::string source = text(
          "kernel k(x: f32[M, N]) -> (y: f32[M, N]) {{ require {}; parallel m in M, n in tiles(N) {{ y[m, n] = x[m, "
          "n]; }} }}",
          requirement);
      return typical_source(Module::from_source(source).kernel(), {}, target_named("sm_80"));
    };
    for (const char* requirement : {"N <= 100", "N % 96 == 0", "N == 3", "M < N", "N > 5000; require M == N"}) {
      CHECK(source_for(requirement).entries.size() == 1);
    }
    CHECK_THROWS_WITH(source_for("N * N == 7"), Contains("give typical sizes"));
  }

  TEST_CASE("a variant is reused, but not for arguments that break its assumptions") {
    const Function add = sample("elementwise", "add");
    Device& device = device_named("emulate:sm_80");
    check_against_interpreter(add, device, {.sizes = {{"N", 1000}}});
    check_against_interpreter(add, device, {.sizes = {{"N", 1000}}, .seed = 1});
    CHECK(add.variant_count() == 1);
    check_against_interpreter(add, device, {.given = {{"x", floats({2001}).slice(0, 1, 1000, 2)}}});
    CHECK(add.variant_count() == 2);
  }

  TEST_CASE("threads that start together compile once") {
    const Function add = sample("elementwise", "add");
    const HostArguments arguments = make_arguments(add, {.sizes = {{"N", 300}}});
    std::vector<Results> results(4);
    {
      std::vector<std::jthread> threads;
      for (Results& result : results)
        threads.emplace_back([&] { result = run(add, device_named("emulate:sm_80"), arguments); });
    }
    CHECK(add.variant_count() == 1);
    for (const Results& result : results)
      CHECK(differences(result.at("z"), run(add, interpreter(), arguments).at("z")) == "");
  }

  TEST_CASE("a check that fails on the device names its line") {
    const Function gather = Module::from_source(R"(kernel gather(x: f32[N], at: i32[N]) -> (y: f32[N]) {
      parallel n in tiles(N) {
        y[n] = x[at[n]];
      }
    })")
                                .kernel();
    const HostArguments arguments = make_arguments(gather, {.sizes = {{"N", 10}}, .integers = {{"at", {10, 11}}}});
    CHECK_THROWS_WITH_AS(run(gather, device_named("emulate:sm_80"), arguments), Contains("<source>:3:"), Error);
  }

  /// Scratch, a host branch, scalars of several widths, tensor maps, and launches of no blocks.
  void check_plans(Device & device) {
    const Function staged = Module::from_source(R"(
      kernel staged(x: f32[M, N], shift: i32, scale: f64) -> (y: f32[N, M] = 1) {
        temp t: f32[N, M];
        parallel m in tiles(M), n in tiles(N) { t[n, m] = f32(x[m, n] * scale) + shift; }
        if shift < 0 { parallel n in tiles(N), m in tiles(M) { y[n, m] += t[n, m]; } }
      })")
                                .kernel();
    for (const auto& [m, shift] : {std::pair<int64_t, int64_t>{33, -3}, {33, 3}, {0, -3}}) {
      check_against_interpreter(staged, device,
                                {.sizes = {{"M", m}, {"N", 70}}, .given = {{"shift", shift}, {"scale", 0.25}}});
    }
    for (const int64_t k : {136, 0}) {
      check_against_interpreter(sample("matmul", "matmul"), device, {.sizes = {{"M", 200}, {"N", 264}, {"K", k}}});
    }
  }

  TEST_CASE("launch plans run in the emulator") { check_plans(device_named("emulate:sm_90")); }

  TEST_CASE("launch plans run on a GPU" * doctest::skip(gpu_count() == 0)) {
    check_plans(gpu());
    check_plans(device_named("gpu:sm_80"));
  }
}

}  // namespace
}  // namespace tilec::jit
