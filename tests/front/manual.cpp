// The samples and the manual's examples compile, and the manual names every function.
#include <filesystem>
#include <fstream>
#include <sstream>

#include "front/checker.h"
#include "programs.h"

using namespace tilec;
using namespace tilec::test;

namespace {

const std::filesystem::path kRoot = TILEC_SOURCE_DIR;

std::string read(const std::filesystem::path& path) {
  std::ostringstream content;
  content << std::ifstream(path).rdbuf();
  return content.str();
}

void check_every_kernel(const std::string& path, const std::string& source) {
  const ParsedModule module({path, source}, [](const std::string& name, const std::string& from) {
    const std::filesystem::path beside = std::filesystem::path(from).replace_filename(name);
    return std::optional(SourceFile{beside, read(beside)});
  });
  CHECK_FALSE(module.kernels().empty());
  for (const Declaration& kernel : module.kernels()) {
    Instance with_optionals;
    for (const Declaration::Slot& slot : kernel.slots) with_optionals.tensors[slot.name];
    CHECK(module.check(kernel.name, {}).warnings.empty());
    CHECK(module.check(kernel.name, with_optionals).arguments.size() == kernel.slots.size());
  }
}

}  // namespace

TEST_CASE("every sample checks without a warning") {
  for (const auto& entry : std::filesystem::recursive_directory_iterator(kRoot / "samples")) {
    if (entry.path().extension() == ".tile") check_every_kernel(entry.path(), read(entry.path()));
  }
}

TEST_CASE("every example of the manual checks without a warning") {
  const std::string manual = read(kRoot / "docs/language.md");
  const std::string fence = "```tile\n";
  REQUIRE(count_of(manual, fence) > 0);
  for (size_t at = manual.find(fence); at != std::string::npos; at = manual.find(fence, at)) {
    at += fence.size();
    check_every_kernel("language.md", manual.substr(at, manual.find("```", at) - at));
  }
}

TEST_CASE("the manual names every function and knob") {
  const std::string manual = read(kRoot / "docs/language.md");
  for (const auto& names : {front::builtin_names(), front::library_names(), front::knob_names()}) {
    for (const std::string& name : names) {
      const auto is_followed_by = [&](const char* next) { return count_of(manual, "`" + name + next) > 0; };
      CHECK_MESSAGE((is_followed_by("`") || is_followed_by("(") || is_followed_by("[")), name);
    }
  }
}
