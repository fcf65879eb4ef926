// The manual's kernels compile, its commands work, and what it points to exists. Its other examples are tried by
// tests/packaging/manual.sh and tests/python/test_manual.py.
#include <filesystem>
#include <map>
#include <regex>
#include <set>
#include <sstream>

#include "cli/workspace.h"
#include "jit/system.h"
#include "schedule/translate.h"

namespace tilec::test {
namespace {

namespace fs = std::filesystem;

std::set<fs::path> pages() {
  std::set<fs::path> all{"README.md", "CHANGELOG.md"};
  for (const fs::directory_entry& entry : fs::directory_iterator("docs")) {
    if (entry.path().extension() == ".md") all.insert(entry.path());
  }
  return all;
}

/// The first group of each match, line by line.
std::vector<std::string> matches(const std::string& words, const char* pattern) {
  const std::regex compiled(pattern);
  std::vector<std::string> found;
  std::istringstream lines(words);
  for (std::string line; std::getline(lines, line);)
    found.insert(found.end(), std::sregex_token_iterator(line.begin(), line.end(), compiled, 1), {});
  return found;
}

void try_command(const Workspace& folder, const std::string& command) {
  // Sizes that are meant for a GPU are made small.
  const std::string small = std::regex_replace(command, std::regex(R"(\b([MNK])=\d{4}\b)"), "$1=24");
  if (command.starts_with("tune")) {
    const Outcome outcome = folder.tilec(small + " --trials 2");
    CHECK_MESSAGE((outcome.status == 0 || outcome.diagnostics == doctest::Contains("needs a GPU")), command);
  } else if (command.starts_with("bench") || command.find("--line-info") != std::string::npos) {
    folder.succeed(small);
  } else if (command.starts_with("fmt")) {
    folder.succeed(command + " --check");
  } else if (!command.starts_with("replay") && !command.starts_with("cache clear")) {  // these have their own tests
    folder.succeed(command);
  }
}

/// An example that starts with `// NAME.tile` is added to that file. Returns how many examples and commands there are.
int follow(const fs::path& page) {
  const Workspace folder;
  folder.write("matmul.tile", jit::read_file("samples/matmul.tile"));
  folder.write("tuned.tile", "");
  std::map<std::string, std::string> files;
  std::istringstream lines(jit::read_file(page));
  int tried = 0;
  for (std::string line; std::getline(lines, line);) {
    if (line == "```tile") {
      std::string source;
      while (std::getline(lines, line) && line != "```") source += line + "\n";
      const std::vector<std::string> named = matches(source, R"(^// (\w+\.tile)$)");
      const std::string name = named.empty() ? "example" + std::to_string(tried) + ".tile" : named.front();
      folder.write(name, files[name] += (files[name].empty() ? "" : "\n") + source);
      folder.succeed("fmt --check " + name);
      ++tried;
    }
    for (const std::string& command :
         matches(line, R"(^(?: {4}| {4}build/bin/| {4}ncu .* )?tilec (\w+ [^#]*?) *(#.*)?$)")) {
      if (!line.starts_with(' ') && line.find(".tile ") == std::string::npos) continue;  // a sentence
      try_command(folder, command);
      ++tried;
    }
  }
  for (const auto& [name, source] : files) folder.succeed("compile --target sm_90 " + name);
  return tried;
}

/// As a web page names them.
std::set<std::string> anchors_of(const fs::path& page) {
  std::set<std::string> anchors;
  for (const std::string& heading : matches(jit::read_file(page), "^#+ (.*)")) {
    std::string anchor = std::regex_replace(heading, std::regex(R"([^\w -])"), "");
    for (char& c : anchor) c = c == ' ' ? '-' : static_cast<char>(std::tolower(c));
    anchors.insert(anchor);
  }
  return anchors;
}

TEST_CASE("every page of the manual can be followed") {
  int tried = 0;
  for (const fs::path& page : pages()) {
    CAPTURE(page.string());
    tried += follow(page);
  }
  CHECK(tried >= 40);
}

TEST_CASE("the manual's links and paths lead somewhere, and the README lists every page") {
  const std::string readme = jit::read_file("README.md");
  for (const fs::path& page : pages()) {
    CAPTURE(page.string());
    CHECK((page == "README.md" || readme.find("](" + page.string() + ") |") != std::string::npos));
    const std::string words = jit::read_file(page);
    for (const std::string& link : matches(words, R"(\]\(([\w.-]*(?:[/#]|\.[a-z])[\w./#-]*)\))")) {
      const size_t mark = link.find('#');
      const fs::path file = mark == 0 ? page : page.parent_path() / link.substr(0, mark);
      CHECK_MESSAGE((mark == std::string::npos ? fs::exists(file) : anchors_of(file).contains(link.substr(mark + 1))),
                    link);
    }
    for (const std::string& path : matches(words, R"([` ]((?:src|runtime|tests|bench|samples)/[a-z0-9_./-]*[a-z/]))"))
      CHECK_MESSAGE((fs::exists(path) || fs::exists("tests/" + path)), path);
  }
}

TEST_CASE("the manual names every option of the program") {
  const Workspace folder;
  const std::string manual = jit::read_file("docs/command-line.md") + jit::read_file("docs/tuning.md");
  const std::vector<std::string> commands = matches(folder.succeed("--help").c_str(), R"(^  ([a-z]+)  )");
  CHECK(commands.size() >= 10);
  for (const std::string& command : commands) {
    // An option may go by its first name, which is the short one.
    for (const std::string& option : matches(folder.succeed(command + " --help").c_str(), R"(^ +(--?[a-zA-Z-]+))"))
      CHECK_MESSAGE((option == "-h" || manual.find("`" + option) != std::string::npos), command, " ", option);
  }
}

TEST_CASE("the architecture's table has every pass, in order") {
  const std::string page = jit::read_file("docs/architecture.md");
  size_t place = page.find("| Pass |");
  for (const std::string& pass : pass_names()) {
    place = page.find("`" + pass + "`", place);
    REQUIRE_MESSAGE(place < page.find("## The schedule"), pass);
  }
}

}  // namespace
}  // namespace tilec::test
