// Schedules drawn from each sample's space compile, fit the card, and are right.
//
// TILEC_TEST_DRAWS sets how many are drawn for each sample, and TILEC_TEST_SEED which.
#include "jit/candidates.h"
#include "jit/compiler.h"
#include "jit/run.h"
#include "support/check.h"
#include "tuning/samples.h"

namespace tilec::test {
namespace {

int number_from(const char* variable, int usual) {
  const char* value = std::getenv(variable);
  return value != nullptr ? std::stoi(value) : usual;
}

void check_draws(const Function& function, jit::Device& device, uint64_t seed, int draws) {
  const Target& target = *device.target();
  const jit::HostArguments arguments = jit::make_arguments(function, recipe_for(function), device);
  const jit::Results expected = jit::run(function, jit::interpreter(device.cores()), arguments);
  const jit::Staged staged(function, device, arguments);
  const jit::Candidates candidates(function, device, staged.values());
  // Where few points are legal, as when several blocks must all fit, they are drawn nearer to the untuned one.
  constexpr int patience = 20;
  const Space& space = candidates.space();
  Evolution anywhere(space.sizes(), {}, Strategy::random, seed);
  Evolution near(space.sizes(), {space.nearest(candidates.untuned().settings)}, Strategy::evolution, seed);
  near.propose();
  for (int misses = 0; draws > 0; ++misses) {
    const Point point = (misses < patience ? anywhere : near).propose().value().point;
    INFO("drawn: ", join(lines_of(candidates.space().at(point)), "; "));
    const std::optional<jit::Candidate> candidate = candidates.at(point);
    if (!candidate) continue;
    --draws, misses = 0;
    INFO("completed: ", join(lines_of(candidate->settings), "; "));
    const std::string source = function.print(candidate->variant, target).text;
    const jit::Candidate again = candidates.make(candidate->settings);
    CHECK((function.print(again.variant, target).text == source));
    CHECK(join(again.variant.warnings) == "");
    each_stmt(candidate->variant.kernel.body, [&](const Stmt& stmt) {
      if (const auto* launch = stmt.as<Launch>()) CHECK(launch->shared_bytes <= target.shared_bytes);
    });
    if (jit::has_compiler(target.vendor)) CHECK(!jit::compile(source, target).resources.empty());
    const Function pinned(function.module(), function.declaration().name, {.settings = lines_of(candidate->settings)});
    for (const auto& [name, result] : jit::run(pinned, device, arguments))
      CHECK(jit::differences(result, expected.at(name), jit::working_precision(*candidate->checked)) == "");
  }
}

TEST_SUITE("drawn") {
  TEST_CASE("a schedule drawn from a sample's space compiles, fits and is right") {
    for (const std::string& device : devices(true)) {
      if (device == "cpu") continue;
      for (const Function& function : repeatable_samples()) {
        const std::string& name = function.declaration().name;
        uint64_t seed = number_from("TILEC_TEST_SEED", 0);
        for (const char letter : name) seed = 31 * seed + letter;
        SUBCASE(text("{} {}", name, device).c_str()) {
          CHECK_NOTHROW(check_draws(function, jit::device_named(device), seed, number_from("TILEC_TEST_DRAWS", 1)));
        }
      }
    }
  }
}

}  // namespace
}  // namespace tilec::test
