#include "cli/workspace.h"

#include <sys/wait.h>

#include <filesystem>
#include <set>

#include "jit/system.h"
#include "tree/text.h"

namespace tilec::test {

namespace fs = std::filesystem;

Workspace::Workspace() {
  fs::create_directory(path(""));
  fs::create_directory_symlink(fs::absolute("samples"), path("samples"));
}

Outcome Workspace::tilec(const std::string& arguments) const {
  // The program stands beside this one, wherever the two have been copied.
  const std::string program = fs::read_symlink("/proc/self/exe").replace_filename("tilec");
  const std::string command =
      text("cd '{}' && TMPDIR=.. '{}' {} >../output 2>../diagnostics", path(""), program, arguments);
  const int status = std::system(command.c_str());  // NOLINT(bugprone-command-processor)
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, read("../output").c_str(), read("../diagnostics").c_str()};
}

doctest::String Workspace::succeed(const std::string& arguments) const {
  const Outcome outcome = tilec(arguments);
  REQUIRE_MESSAGE(outcome.status == 0, arguments, "\n", outcome.diagnostics);
  return outcome.output;
}

std::string Workspace::read(const std::string& name) const { return jit::read_file(path(name)); }

std::string Workspace::listing() const {
  std::set<std::string> names;
  for (const auto& entry : fs::directory_iterator(path(""))) names.insert(entry.path().filename());
  names.erase("samples");
  return join({names.begin(), names.end()}, " ");
}

void check_fails(const Workspace& folder, const std::string& arguments, int status, const char* words) {
  const std::string before = folder.listing();
  const Outcome outcome = folder.tilec(arguments);
  CAPTURE(arguments);
  CHECK(outcome.status == status);
  CHECK(outcome.diagnostics == doctest::Contains(words));
  CHECK(folder.listing() == before);
}

}  // namespace tilec::test
