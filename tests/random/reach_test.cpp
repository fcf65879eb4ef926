// The random programs are worth their time only while they lead the compiler down each of its ways.
#include <regex>

#include "front/checker.h"
#include "jit/system.h"
#include "random/program.h"
#include "support/check.h"

namespace tilec::test {
namespace {

/// The primitives and the kernels, or nothing if the program or its schedule is refused.
std::string printed(const Program& program, jit::Device& device) try {
  const Function function = jit::Module(program.sources(device.target())).kernel({}, program.options());
  const jit::Staged staged(function, device, program.arguments());
  const Variant variant = function.translate(function.checked(device, staged.values()), *device.target(),
                                             function.bind(device, staged.values()), function.options().assume);
  return function.print(variant, *device.target()).text;
} catch (const Error&) {
  return "";
}

TEST_SUITE("code") {
  TEST_CASE("random programs use each of the language's words, operators, functions, types and knobs") {
    std::string all;
    for (uint64_t seed = 0; seed < 1500; ++seed) all += generate(seed).description(&target_named("sm_90"));
    const std::string grammar = jit::read_file("grammar/Tile.g4");
    const std::string rules = grammar.substr(grammar.find("\nfile"), grammar.find("\nNAME") - grammar.find("\nfile"));
    const std::regex quoted("'([^' ]+)'");
    for (std::sregex_iterator word(rules.begin(), rules.end(), quoted), end; word != end; ++word)
      CHECK_MESSAGE(all.find(word->str(1)) != std::string::npos, word->str(1));
    for (const auto& names : {front::builtin_names(), front::library_names(), front::knob_names()}) {
      for (const std::string& name : names) CHECK_MESSAGE(mentions(all, name), name);
    }
    for (int type = 0; type <= static_cast<int>(Scalar::f64); ++type) {
      const std::string name(name_of(static_cast<Scalar>(type)));
      CHECK_MESSAGE(all.find(name == "index" ? ": index" : text(": {}[", name)) != std::string::npos, name);
    }
  }

  TEST_CASE("random programs reach each kind of code") {
    std::string all;
    for (uint64_t seed = 0; seed < 600; ++seed) all += printed(generate(seed), jit::device_named("emulate:sm_90"));
    for (const char* primitive :
         {"atomic_update(", "copy_async(", "copy_async_arrive(", "load_around(", "load_evicting(", "load_matrices(",
          "mbar_arrive_remote(", "store_matrices(", "store_nibble(", "tma_load_2d(", "tma_load_3d(",
          "tma_load_for_pair_2d(", "tma_store_2d(", "wgmma_commit(", "write_remote("}) {
      CHECK_MESSAGE(all.find(primitive) != std::string::npos, std::string(primitive));
    }
  }
}

}  // namespace
}  // namespace tilec::test
