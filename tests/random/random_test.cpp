// Random programs under random schedules must give on every device what they give on the interpreter.
//
// TILEC_RANDOM_SEED is the first seed and TILEC_RANDOM_COUNT the number of programs for each device.
#include <cstdlib>
#include <numeric>

#include "random/program.h"
#include "support/check.h"

namespace tilec::test {
namespace {

struct Outcome {
  enum Kind : uint8_t { agrees, invalid, refused, fails_to_compile, fails_to_run, differs } kind;
  std::string message;
};

uint64_t number_from_environment(const char* name, uint64_t otherwise) {
  const char* value = std::getenv(name);
  return value ? std::stoull(value) : otherwise;
}

Outcome compare(const jit::Results& results, const jit::Results& expected) {
  for (const auto& [name, wanted] : expected) {
    const std::string wrong = inequalities(results.at(name), wanted);
    if (!wrong.empty()) return {Outcome::differs, text("in {}: {}", name, wrong)};
    if (stray_bytes(results.at(name)) != 0) return {Outcome::differs, text("bytes around {} were written", name)};
  }
  return {Outcome::agrees};
}

/// The reference has no schedule, so on the interpreter itself this shows that tile sizes change nothing.
Outcome attempt(const Program& program, jit::Device& device) {
  const jit::HostArguments arguments = program.arguments();
  jit::Results expected;
  try {
    expected = jit::run(kernel(program.source()), jit::interpreter(), arguments);
  } catch (const Error& error) {
    return {Outcome::invalid, error.what()};
  }
  bool is_translated = device.target() == nullptr;
  const jit::Options options = {.settings = program.schedule(), .printed = [&](auto&&...) { is_translated = true; }};
  try {
    return compare(jit::run(jit::Module::from_source(program.source()).kernel({}, options), device, arguments),
                   expected);
  } catch (const Error& error) {
    return {is_translated ? Outcome::fails_to_run : Outcome::refused, error.what()};
  } catch (const std::exception& error) {
    return {is_translated ? Outcome::fails_to_run : Outcome::fails_to_compile, error.what()};
  }
}

/// Drops settings and statements for as long as the program fails in the same way.
void shrink(Program& program, Outcome& outcome, jit::Device& device) {
  const auto adopt = [&](const Program& smaller) {
    const Outcome other = attempt(smaller, device);
    if (other.kind != outcome.kind) return;
    program = smaller;
    outcome = other;
  };
  for (size_t setting = program.settings.size(); setting-- > 0;) {
    Program smaller = program;
    smaller.settings.erase(smaller.settings.begin() + static_cast<ptrdiff_t>(setting));
    if (smaller.schedule() != program.schedule()) adopt(smaller);
  }
  for (size_t line = program.lines.size(); line-- > 0;) {
    const std::string& code = program.lines[line];
    if (code[code.find_first_not_of(' ')] != '}') adopt(program.without_statement(line));
  }
}

Program program_for(uint64_t seed, const jit::Device& device) {
  Program program = generate(seed);
  if (device.target() && device.target()->name != "sm_90") {
    std::erase_if(program.settings, [](const Setting& setting) { return setting.line.ends_with("specialize=true"); });
  }
  return program;
}

TEST_CASE("random programs") {
  for (const std::string& name : devices(true)) {
    // Unless told otherwise, each device has programs of its own.
    const uint64_t first =
        number_from_environment("TILEC_RANDOM_SEED", 1000 * std::accumulate(name.begin(), name.end(), 0));
    const uint64_t count = number_from_environment("TILEC_RANDOM_COUNT", 30);
    jit::Device& device = jit::device_named(name);
    std::vector<std::string> refusals;
    for (uint64_t seed = first; seed < first + count; ++seed) {
      INFO("TILEC_TEST_DEVICES=", name, " TILEC_RANDOM_SEED=", seed, " TILEC_RANDOM_COUNT=1");
      Program program = program_for(seed, device);
      Outcome outcome = attempt(program, device);
      if (outcome.kind == Outcome::refused) {
        refusals.push_back(text("seed {}: {}", seed, outcome.message));
        program.settings.clear();
        outcome = attempt(program, device);
      }
      const bool passes = outcome.kind == Outcome::agrees || outcome.kind == Outcome::refused;
      // A failure on a GPU ends its context, so nothing more can be tried there.
      if (!passes && outcome.kind != Outcome::invalid && !name.starts_with("gpu")) shrink(program, outcome, device);
      CHECK_MESSAGE(passes, text("{}\n{}", outcome.message, program.description()));
    }
    CHECK_MESSAGE(refusals.size() <= 1 + count / 10, text("{} refused:\n{}", name, join(refusals, "")));
  }
}

}  // namespace
}  // namespace tilec::test
