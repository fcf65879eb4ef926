// Random programs under random schedules must give on every device what they give on the interpreter.
//
// TILEC_RANDOM_SEED is the first seed and TILEC_RANDOM_COUNT the number of programs for each device.
// TILEC_RANDOM_BRIEF=1 makes them smaller.
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <numeric>

#include "emulator/emulator.h"
#include "jit/overlap.h"
#include "random/batch.h"
#include "random/program.h"
#include "support/check.h"

namespace tilec::test {
namespace {

/// Seeds with one quotient by this are compiled together, and share one of the emulator's interleavings.
constexpr uint64_t batch_size = 50, interleavings = 12;
/// About one program in fifty takes more, and those would take most of the time. One that is run alone has no limit.
constexpr int64_t most_steps = 20'000'000;

struct Outcome {
  enum Kind : uint8_t { agrees, waits, too_long, invalid, refused, fails_to_compile, fails_to_run, differs } kind;
  std::string message;
};

uint64_t number_from_environment(const char* name, uint64_t otherwise) {
  const char* value = std::getenv(name);
  return value ? std::stoull(value) : otherwise;
}

Outcome compare(const jit::Results& results, const jit::Results& expected) {
  for (const auto& [name, wanted] : expected) {
    const auto bytes = [](const jit::HostTensor& tensor) {
      return std::span(tensor.storage(), tensor.storage_bytes());
    };
    if (std::ranges::equal(bytes(results.at(name)), bytes(wanted))) continue;
    const std::string wrong = inequalities(results.at(name), wanted);
    if (!wrong.empty()) return {Outcome::differs, text("in {}: {}", name, wrong)};
    if (stray_bytes(results.at(name)) != 0) return {Outcome::differs, text("bytes around {} were written", name)};
  }
  return {Outcome::agrees};
}

/// A program on a device. The reference is the plain program, so the interpreter is tested against itself too.
class Trial {
 public:
  Trial(const Program& program, jit::Device& device, Batch* batch = nullptr)
      : program_(program), device_(device), batch_(batch), is_translated_(device.target() == nullptr) {}
  Trial(const Trial&) = delete;

  Outcome run() {
    try {
      if (!function_) prepare();
    } catch (const Error& error) {
      return {Outcome::invalid, error.what()};
    }
    try {
      const emulator::Allowance allowance(batch_ != nullptr ? most_steps : INT64_MAX);
      return compare(jit::run(*function_, batch_ != nullptr ? *batch_ : device_, arguments_), expected_);
    } catch (const emulator::Allowance::Spent&) {
      return {Outcome::too_long};
    } catch (const Batch::Waiting&) {
      return {Outcome::waits};
    } catch (const Error& error) {
      if (!is_checked_) return {Outcome::invalid, error.what()};
      return {is_translated_ ? Outcome::fails_to_run : Outcome::refused, error.what()};
    } catch (const std::exception& error) {
      return {is_translated_ ? Outcome::fails_to_run : Outcome::fails_to_compile, error.what()};
    }
  }

  /// Drops knobs, the last first, for as long as the compiler refuses the program.
  Outcome run_relenting() {
    Outcome outcome = run();
    while (outcome.kind == Outcome::refused && !program_.settings.empty()) {
      const auto is_cited = [&](const Setting& setting) {
        return outcome.message.find(setting.line) != std::string::npos;
      };
      if (std::erase_if(program_.settings, is_cited) == 0) program_.settings.pop_back();
      pin();
      outcome = run();
    }
    return outcome;
  }

  const Program& program() const { return program_; }

 private:
  void prepare() {
    arguments_ = program_.arguments();
    const Function unpinned = jit::Module(program_.plain().sources(nullptr)).kernel({});
    expected_ = jit::run(unpinned, jit::interpreter(), arguments_);
    const Kernel& checked = unpinned.checked(jit::interpreter(), jit::host_values(unpinned.declaration(), arguments_));
    if (program_.prefers_in_place) alias(checked);
    // A block may not name what a constant condition has left out.
    const std::string left = to_string(checked.body);
    for (Setting& setting : program_.settings) setting.is_written &= mentions(left, setting.subject);
    pin();
  }

  void alias(const Kernel& checked) {
    for (const auto& [from, to] : jit::harmless_aliases(checked)) {
      const ProgramTensor& input = program_.tensor(checked.arguments[from].tensor->name);
      const ProgramTensor& output = program_.tensor(checked.arguments[to].tensor->name);
      const auto& source = std::get<jit::HostTensor>(arguments_.at(input.name));
      auto& result = std::get<jit::HostTensor>(arguments_.at(output.name));
      if (input.role != Role::input || input.repeats || output.role != Role::output) continue;
      if (bits_of(output.type) == 4) continue;   // an odd row's spare half of a byte would stay the input's
      if (bits_of(source.type()) < 8) continue;  // the input's spare bits would stand where the reference has none
      if (source.type() != result.type() || source.shape() != result.shape()) continue;
      result = source;
      return;
    }
  }

  void pin() {
    jit::Options options = program_.options();
    is_checked_ = false;
    options.checked = [this](auto&&...) { is_checked_ = true; };
    options.printed = [this](const Variant& variant, auto&&...) {
      is_translated_ = true;
      if (batch_ != nullptr) batch_->add(variant);
    };
    function_ = jit::Module(program_.sources(device_.target())).kernel({}, options);
  }

  Program program_;
  jit::Device& device_;
  Batch* batch_;
  bool is_checked_ = false, is_translated_;
  jit::HostArguments arguments_;
  jit::Results expected_;
  std::optional<Function> function_;
};

/// Drops settings and statements, and gives parameters their values plainly, for as long as the program fails in the
/// same way.
void shrink(Program& program, Outcome& outcome, jit::Device& device) {
  const auto adopt = [&](const Program& smaller) {
    const Outcome other = Trial(smaller, device).run();
    if (other.kind != outcome.kind) return;
    program = smaller;
    outcome = other;
  };
  for (size_t setting = program.settings.size(); setting-- > 0;) {
    Program smaller = program;
    smaller.settings.erase(smaller.settings.begin() + static_cast<ptrdiff_t>(setting));
    if (smaller.schedule().size() < program.schedule().size()) adopt(smaller);
  }
  for (size_t parameter = 0; parameter < program.parameters.size(); ++parameter) {
    Program plainer = program;
    if (std::exchange(plainer.parameters[parameter].way, Parameter::Way::by_default) != Parameter::Way::by_default)
      adopt(plainer);
  }
  for (size_t line = program.lines.size(); line-- > 0;) {
    const std::string& code = program.lines[line];
    if (code[code.find_first_not_of(' ')] != '}') adopt(program.without_statement(line));
  }
}

/// A crash leaves no other trace of its seed.
void announce(uint64_t seed) { std::fputs(text("at seed {}\n", seed).c_str(), stderr); }

struct Tally {
  uint64_t agreed = 0, refused = 0, given_up = 0, relented = 0;  // the last lost a knob
};

/// Whether the batch can serve. If it cannot, each program is compiled alone, which shows the one at fault.
bool compiles(Batch& batch) try {
  batch.compile();
  return true;
} catch (const std::exception& error) {
  FAIL_CHECK("a batch does not compile: ", std::string(error.what()).substr(0, 1000));
  return false;
}

void check_seeds(const std::string& name, uint64_t first, uint64_t end, Tally& tally) {
  jit::Device& named = jit::device_named(name);
  jit::Device& device =
      name.starts_with("emulate") ? jit::emulated(*named.target(), first / batch_size % interleavings) : named;
  std::optional<Batch> batch;
  if (device.target() != nullptr && end - first > 1) batch.emplace(device);
  std::deque<Trial> trials;
  std::vector<Outcome> outcomes;
  for (uint64_t seed = first; seed < end; ++seed) {
    INFO("TILEC_TEST_DEVICES=", name, " TILEC_RANDOM_SEED=", seed, " TILEC_RANDOM_COUNT=1");
    announce(seed);
    const Program program = generate(seed, number_from_environment("TILEC_RANDOM_BRIEF", 0) != 0);
    outcomes.push_back(trials.emplace_back(program, device, batch ? &*batch : nullptr).run_relenting());
    tally.relented += trials.back().program().schedule().size() < program.schedule().size() ? 1 : 0;
  }
  const bool is_compiled = batch && compiles(*batch);
  for (uint64_t seed = first; seed < end; ++seed) {
    INFO("TILEC_TEST_DEVICES=", name, " TILEC_RANDOM_SEED=", seed, " TILEC_RANDOM_COUNT=1");
    announce(seed);
    Program program = trials[seed - first].program();
    Outcome& outcome = outcomes[seed - first];
    if (outcome.kind == Outcome::waits)
      outcome = is_compiled ? trials[seed - first].run() : Trial(program, device).run();
    if (outcome.kind == Outcome::agrees) ++tally.agreed;
    if (outcome.kind == Outcome::refused) {
      std::puts(text("seed {} was refused: {}", seed, outcome.message.substr(0, outcome.message.find('\n'))).c_str());
      ++tally.refused;
    }
    if (outcome.kind == Outcome::too_long) {
      std::puts(text("seed {} was given up as too long", seed).c_str());
      ++tally.given_up;
      continue;
    }
    const bool passes = outcome.kind == Outcome::agrees || outcome.kind == Outcome::refused;
    // A fault on a GPU ends its context, so nothing more can be tried there.
    const bool is_fatal = outcome.kind == Outcome::fails_to_run && name.starts_with("gpu");
    if (!passes && outcome.kind != Outcome::invalid && !is_fatal) shrink(program, outcome, device);
    CHECK_MESSAGE(passes, text("{}\n{}", outcome.message, program.description(device.target())));
    REQUIRE(!is_fatal);
  }
}

TEST_CASE("random programs") {
  for (const std::string& name : devices(true)) {
    // Unless told otherwise, each device has programs of its own.
    const uint64_t first =
        number_from_environment("TILEC_RANDOM_SEED", 1000 * std::accumulate(name.begin(), name.end(), 0));
    const uint64_t count = number_from_environment("TILEC_RANDOM_COUNT", batch_size);
    Tally tally;
    for (uint64_t seed = first, end = 0; seed < first + count; seed = end) {
      end = std::min(first + count, (seed / batch_size + 1) * batch_size);
      const uint64_t before = tally.agreed;
      check_seeds(name, seed, end, tally);
      std::puts(text("{} agreed on {}, of seeds {}..{}", tally.agreed - before, name, seed, end).c_str());
      std::fflush(stdout);
    }
    CHECK(tally.refused <= 4 + count / 20);
    CHECK(tally.given_up <= 5 + count / 20);
    CHECK_MESSAGE(tally.relented <= 10 + count / 2, "too many schedules are refused");
  }
}

}  // namespace
}  // namespace tilec::test
