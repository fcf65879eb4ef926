// `tilec emit`
#include "cli/alternatives.h"
#include "jit/system.h"

namespace tilec::cli {
namespace {

std::string make_escaped(const std::string& path) {
  if (path.find('\n') != std::string::npos || path.ends_with('\\'))
    throw Error({}, "a depfile cannot name a path that has a line break or ends in a backslash: {}", path);
  std::string escaped;
  for (const char c : path) {
    // Backslashes are special only before these, and are doubled there.
    if (c == ' ' || c == '#' || c == '\t' || c == ':')
      escaped.append(escaped.size() - escaped.find_last_not_of('\\'), '\\');
    if (c == '$') escaped += '$';
    escaped += c;
  }
  return escaped;
}

std::string depfile(const Job& job) {
  if (job.request.depfile.empty()) return "";
  std::string rule = make_escaped(job.request.output) + ":";
  for (const auto& file : job.module().files()) rule += " " + make_escaped(file->path);
  return rule + "\n";
}

}  // namespace

void emit(Job& job) {
  const Request& request = job.request;
  const std::vector<Subject> subjects = job.subjects();
  // Never freed: one thread would be at that for longer than all of them took to print, just before the process ends.
  static const auto& alternatives = *new std::vector<Alternatives>(alternatives_of(job, subjects));

  const jit::Stopwatch watch;
  const Standalone printed = print_standalone(alternatives, {job.print_options(), request.prefix});
  job.report("print", watch.seconds(), [&] { return printed.source; });
  job.write({{request.output, printed.source},
             {request.header, printed.header},
             {request.depfile, depfile(job)},
             {request.flags, printed.flags + "\n"},
             {request.unused, job.unused_names()}});
  if (request.output.empty()) print(printed.source);
}

}  // namespace tilec::cli
