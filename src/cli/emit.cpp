// `tilec emit`
#include <future>

#include "cli/job.h"
#include "emit/standalone.h"
#include "jit/overlap.h"
#include "jit/system.h"

namespace tilec::cli {
namespace {

std::string make_escaped(const std::string& path) {
  if (path.find('\n') != std::string::npos) throw Error({}, "a depfile cannot name a path with a line break: {}", path);
  std::string escaped;
  for (const char c : path) {
    if (c == ' ' || c == '#' || c == '\t' || c == ':') escaped += '\\';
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
  const bool observed = request.time_passes || !request.dumps.empty();  // then in order, and one at a time

  std::vector<std::vector<std::future<Alternative>>> pending(subjects.size());
  for (const Target* target : job.targets()) {
    const std::vector<Kernel> kernels = job.check_all(subjects, target);
    for (size_t i = 0; i < subjects.size(); ++i) {
      for (const auto assume : {TranslateOptions::Assume::layout, TranslateOptions::Assume::nothing}) {
        const auto translate = [&job, &subject = subjects[i], kernel = kernels[i], target, assume] {
          Variant variant = jit::typical_variant(subject.function, kernel, subject.recipe, *target, assume);
          job.report("schedule", 0, [&] { return variant.schedule; });
          return Alternative{target, std::move(variant.kernel), std::move(variant.assumptions), variant.schedule,
                             jit::harmless_aliases(kernel)};
        };
        pending[i].push_back(std::async(observed ? std::launch::deferred : std::launch::async, translate));
      }
    }
  }
  std::vector<std::vector<Alternative>> alternatives(subjects.size());
  for (size_t i = 0; i < subjects.size(); ++i) {
    for (std::future<Alternative>& alternative : pending[i]) alternatives[i].push_back(alternative.get());
  }

  const jit::Stopwatch watch;
  const Standalone printed = print_standalone(alternatives, {{request.precise, !request.no_fma}, request.prefix});
  job.report("print", watch.seconds(), [&] { return printed.source; });
  job.write({{request.output, printed.source}, {request.header, printed.header}, {request.depfile, depfile(job)}});
  if (request.output.empty()) print(printed.source);
}

}  // namespace tilec::cli
