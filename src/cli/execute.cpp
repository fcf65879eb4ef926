// Turns failures into messages and exit statuses.
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "cli/job.h"
#include "jit/system.h"

namespace tilec::cli {
namespace {

enum Status { success, bad_input, bad_usage, internal_error };

/// The text without its `import "...";` items, whose files the reproducer holds itself.
std::string without_imports(std::string source) {
  constexpr std::string_view keyword = "import";
  for (size_t at = source.find(keyword); at != std::string::npos; at = source.find(keyword, at + 1)) {
    const size_t open = source.find_first_not_of(" \t\r\n", at + keyword.size());
    if (open == std::string::npos || source[open] != '"') continue;
    const size_t end = source.find_first_not_of(" \t\r\n", source.find('"', open + 1) + 1);
    if (end != std::string::npos && end > open && source[end] == ';') source.erase(at, end + 1 - at);
  }
  return source;
}

std::string commented(const std::string& lines) {
  std::string comment = "// ";
  for (const char c : lines) comment += c == '\n' || c == '\r' ? std::string("\n// ") : std::string(1, c);
  return comment + "\n";
}

/// Saves the command and every source file as one .tile file, and returns its path or nothing.
std::string save_reproducer(const std::string& command, const std::string& failure, const Job* job,
                            const std::string& root) try {
  constexpr std::string_view suffix = ".tile";
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  const auto files = job != nullptr
                         ? job->module().files()
                         : std::vector{std::make_shared<const SourceFile>(SourceFile{root, jit::read_file(root)})};
  std::string path = std::filesystem::temp_directory_path() / text("tilec-XXXXXX{}", suffix);
  if (close(mkstemps(path.data(), suffix.size())) != 0) return "";
  std::ofstream saved(path, std::ios::binary);
  saved << commented("tilec " TILEC_VERSION) << commented(command) << commented(failure);
  for (const auto& file : files) {
    const size_t skipped = file->text.starts_with(byte_order_mark) ? byte_order_mark.size() : 0;
    saved << "\n" << commented("---- " + file->path) << without_imports(file->text.substr(skipped)) << "\n";
  }
  return saved.flush() ? path : "";
} catch (const std::exception&) {
  return "";
}

}  // namespace

int execute(void (*command)(Job&), const Request& request, const std::vector<std::string>& command_line) {
  std::optional<Job> job;
  try {
    command(job.emplace(request));
    return success;
  } catch (const UsageError& error) {
    print_diagnostic(error.what());
    return bad_usage;
  } catch (const Error& error) {
    print_diagnostic(error.what());
    return bad_input;
  } catch (const std::filesystem::filesystem_error& error) {
    print_diagnostic(Error({}, "{}: {}", error.path1().string(), error.code().message()).what());
    return bad_input;
  } catch (const std::bad_alloc&) {
    print_diagnostic(Error({}, "there is not enough memory").what());
    return bad_input;
  } catch (const std::exception& error) {
    print_diagnostic(render_diagnostic({}, "internal error", error.what()));
    const std::string path =
        save_reproducer(join(command_line, " "), error.what(), job ? &*job : nullptr, request.file);
    const std::string saved = path.empty() ? "" : text("; {} reproduces it", path);
    print_diagnostic(render_diagnostic({}, "note", "this is a fault of tilec" + saved));
    return internal_error;
  }
}

}  // namespace tilec::cli
