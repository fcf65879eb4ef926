// The products' samples have no bank conflict, by the emulator's count for each family's banks.
#include "jit/run.h"
#include "support/check.h"

namespace tilec::test {
namespace {

/// With a single core, a small problem gets the tiles of a large one.
const std::vector<Target>& small_cards() {
  static const std::vector<Target> cards = [] {
    std::vector<Target> all;
    for (const std::string& name : target_names()) all.emplace_back(target_named(name)).cores = 1;
    return all;
  }();
  return cards;
}

void check_no_conflicts(const Function& function, const jit::Recipe& recipe) {
  const jit::HostArguments arguments = jit::make_arguments(function, recipe);
  for (const Target& card : small_cards()) {
    INFO(function.declaration().name, " on ", card.name);
    jit::Device& device = jit::emulated(card);
    const int64_t before = device.bank_conflicts();
    jit::run(function, device, arguments);
    CHECK(device.bank_conflicts() - before == 0);
  }
}

TEST_SUITE("code") {
  TEST_CASE("no product has a bank conflict") {
    const jit::Recipe product{.sizes = {{"M", 128}, {"N", 256}, {"K", 256}}};
    for (const char* name : {"matmul", "linear", "gated_mlp"}) check_no_conflicts(sample("matmul", name), product);
    check_no_conflicts(sample("matmul", "batched_matmul"), {.sizes = {{"B", 1}, {"M", 128}, {"N", 256}, {"K", 128}}});
    check_no_conflicts(sample("matmul", "grouped_matmul"),
                       {.sizes = {{"M", 128}, {"N", 256}, {"K", 128}, {"E", 1}}, .integers = {{"at", {0, 128, true}}}});
    check_no_conflicts(sample("quantized", "fp8_matmul"), product);
    check_no_conflicts(sample("quantized", "int4_matmul"), {.sizes = {{"M", 16}, {"N", 128}, {"K", 512}}});
    check_no_conflicts(sample("conv", "conv2d"),
                       {.sizes = {{"B", 1}, {"H", 8}, {"W", 16}, {"C", 64}, {"F", 128}, {"R", 3}, {"S", 3}}});
  }

  TEST_CASE("no attention has a bank conflict") {
    const jit::Recipe heads{.sizes = {{"B", 1}, {"H", 1}, {"HK", 1}, {"S", 256}, {"L", 256}}};
    check_no_conflicts(sample("attention", "attention"), heads);
    check_no_conflicts(sample("attention", "attention", {{"CAUSAL", "true"}, {"D", "64"}}), heads);
    check_no_conflicts(sample("masked_attention", "masked_attention"), heads);
    check_no_conflicts(sample("attention_backward", "attention_backward"), heads);
    check_no_conflicts(sample("attention_latent", "latent_decode"),
                       {.sizes = {{"B", 1}, {"H", 64}, {"P", 2}, {"W", 2}},
                        .given = {{"scale", 0.1}},
                        .integers = {{"pages", {0, 2}}, {"length", {128, 129}}}});
    check_no_conflicts(sample("attention", "linear_attention"), heads);
    check_no_conflicts(sample("attention", "paged_decode"),
                       {.sizes = {{"B", 1}, {"H", 4}, {"HK", 1}, {"P", 4}, {"W", 4}},
                        .integers = {{"pages", {0, 4}}, {"length", {256, 257}}}});
  }
}

}  // namespace
}  // namespace tilec::test
