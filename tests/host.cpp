#include "host.h"

#include <doctest/doctest.h>

#include <algorithm>
#include <cstdio>
#include <fstream>

namespace tilec::test {
namespace {

namespace fs = std::filesystem;

fs::path new_folder() {
  std::string name = fs::temp_directory_path() / "tilec-test-XXXXXX";
  REQUIRE(mkdtemp(name.data()) != nullptr);
  return name;
}

}  // namespace

TemporaryFolder::TemporaryFolder() : root(new_folder()) {}

TemporaryFolder::~TemporaryFolder() { fs::remove_all(root); }

void TemporaryFolder::write(const std::string& name, const std::string& contents) const {
  fs::create_directories((root / name).parent_path());
  std::ofstream(root / name, std::ios::binary) << contents;
}

std::string output_of(const std::string& command) {
  const std::string line = "(" + command + ") || echo failed with $?";
  FILE* pipe = popen(line.c_str(), "r");  // NOLINT(bugprone-command-processor): the tests' own commands
  REQUIRE(pipe != nullptr);
  std::string output;
  for (int next = std::fgetc(pipe); next != EOF; next = std::fgetc(pipe)) output += static_cast<char>(next);
  pclose(pipe);
  return output;
}

std::vector<std::string> sample_files() {
  std::vector<std::string> files;
  for (const fs::directory_entry& entry : fs::directory_iterator("samples")) {
    if (entry.path().extension() == ".tile") files.push_back(entry.path());
  }
  std::ranges::sort(files);
  return files;
}

int count_of(const std::string& whole, const std::string& part) {
  int count = 0;
  for (size_t at = whole.find(part); at != std::string::npos; at = whole.find(part, at + 1)) ++count;
  return count;
}

}  // namespace tilec::test
