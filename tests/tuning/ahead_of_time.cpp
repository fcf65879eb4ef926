// A variant that `tilec emit` schedules for large tensors is right for every size that meets its assumptions.
#include <nlohmann/json.hpp>

#include "jit/signature.h"
#include "support/check.h"
#include "tuning/samples.h"

namespace tilec::test {
namespace {

/// The recipe with each size made a multiple of 16, and then with each of those in turn made 1, and 0.
std::vector<jit::Recipe> variations_of(jit::Recipe recipe) {
  std::vector<jit::Recipe> all{recipe};
  for (auto& [name, size] : recipe.sizes) size = size < 16 ? size : std::min<int64_t>(size / 16 * 16, 144);
  all.push_back(recipe);
  for (const auto& [name, size] : recipe.sizes) {
    for (const int64_t least : {1, 0}) all.emplace_back(recipe).sizes[name] = least;
  }
  return all;
}

/// Returns how many of the recipes the variant serves.
int check_variant(const Function& function, Assume assume, const std::vector<jit::Recipe>& recipes,
                  const jit::Recipe& typical = {}) {
  jit::Device& device = jit::device_named("emulate:sm_90");
  const Target& target = *device.target();
  const Kernel checked = jit::check_for(function, {}, &target);
  Variant variant = jit::typical_variant(function, checked, typical, target, assume);
  variant.choices.clear();
  const jit::Plan plan(checked, variant);
  const auto program = device.load(variant.kernel, function.print(variant, target), {});
  int served = 0;
  for (const jit::Recipe& recipe : recipes) {
    INFO("sizes: ", nlohmann::json(recipe.sizes).dump());
    jit::HostArguments arguments;
    jit::Results expected;
    try {
      arguments = jit::make_arguments(function, recipe, device);
      expected = jit::run(function, jit::interpreter(), arguments);
    } catch (const Error&) {
      continue;  // the kernel does not take these sizes
    }
    const jit::Staged staged(function, device, arguments);
    const jit::Signature signature(function.declaration(), checked, staged.values());
    const jit::Inputs inputs = signature.read(device, staged.values());
    std::vector<jit::Region> regions;
    signature.check(staged.values(), inputs, regions);
    jit::Plan::Frame frame;
    if (!plan.serves(inputs, frame)) continue;
    ++served;
    std::vector<jit::Prepared> launches;
    CHECK_NOTHROW(plan.run(frame, device, *program, regions, nullptr, launches));
    for (const auto& [name, result] : staged.results())
      CHECK(jit::differences(result, expected.at(name), jit::working_precision(checked)) == "");
  }
  return served;
}

TEST_CASE("the samples' dense and general variants are right for other sizes than they were scheduled for" *
          doctest::test_suite("ahead")) {
  int dense = 0;
  for (const Function& function : repeatable_samples()) {
    CAPTURE(function.declaration().name);
    const std::vector<jit::Recipe> recipes = variations_of(recipe_for(function));
    dense += check_variant(function, Assume::layout, recipes);
    CHECK(check_variant(function, Assume::nothing, recipes) > 0);
  }
  CHECK(dense > std::ssize(repeatable_samples()));
}

TEST_CASE("a variant for a few long reductions is right for any number of parts" * doctest::test_suite("ahead")) {
  for (const Function& function : {sample("rows", "cross_entropy"), sample("routing", "sample_token")}) {
    CAPTURE(function.declaration().name);
    const auto sized = [&](int64_t rows, int64_t length) {
      jit::Recipe recipe = recipe_for(function);
      recipe.sizes["M"] = rows, recipe.sizes["V"] = length;
      return recipe;
    };
    const std::vector recipes{sized(1, 16385), sized(2, 32768), sized(3, 50257), sized(17, 1000)};
    CHECK(check_variant(function, Assume::layout, recipes, sized(15, 65535)) == 4);
  }
}

TEST_CASE("a nest of loops that became one may have no trips" * doctest::test_suite("ahead")) {
  const Function taps = kernel(R"(
    kernel taps(x: f16[D, H, W, C], w: f16[O, 3, 3, 3, C]) -> (y: f16[D, H, W, O]) {
      parallel d in D, h in tiles(H), v in tiles(W), o in tiles(O) {
        y[d, h, v, o] = dot[a in 3, b in 3, e in 3, c in C](x[d + a, h + b, v + e, c] ?? 0, w[o, a, b, e, c]);
      }
    })");
  CHECK(check_variant(taps, Assume::nothing, {{{{"D", 2}, {"H", 5}, {"W", 7}, {"C", 0}, {"O", 32}}}}) == 1);
}

}  // namespace
}  // namespace tilec::test
