// `tilec compile`
#include <algorithm>

#include "cli/job.h"
#include "jit/compiler.h"
#include "jit/launches.h"
#include "jit/system.h"

namespace tilec::cli {

void compile(Job& job) {
  if (job.request.output.ends_with(".cu") || job.request.output.ends_with(".hip")) {
    throw UsageError(Error({}, "'compile' writes machine code, and {} is named like source", job.request.output)
                         .help("'tilec emit' writes CUDA or HIP; so does --source here"));
  }
  const Target& target = job.target();
  const std::vector<Subject> subjects = job.subjects();
  const std::vector<Kernel> kernels = job.check_all(subjects, &target);

  // One binary holds the Launches of every kernel.
  Variant all;
  for (size_t i = 0; i < subjects.size(); ++i) {
    const auto& [function, recipe] = subjects[i];
    Variant variant = jit::typical_variant(function, kernels[i], recipe, target, TranslateOptions::Assume::sizes);
    if (i == 0) {
      all = std::move(variant);
      continue;
    }
    all.kernel.body.insert(all.kernel.body.end(), variant.kernel.body.begin(), variant.kernel.body.end());
    all.schedule += "\n" + variant.schedule;
  }
  const DeviceSource source = subjects.front().function.print(all, target);

  const jit::Stopwatch watch;
  const jit::Binary binary = jit::compile_cached(source.text, target,
                                                 {.fma = !job.request.no_fma,
                                                  .ptx = job.request.output.ends_with(".ptx"),
                                                  .line_info = job.print_options().line_info});
  job.report("compile", watch.seconds());
  job.write({{job.request.output, binary.image}});

  for (const std::string& note : binary.notes) print_diagnostic(note + "\n");
  for (const jit::LaunchInfo& launch : jit::launches_of(all.kernel, source)) {
    std::string line = text("{}: {} threads", launch.entry, launch.threads);
    const auto used = std::ranges::find(binary.resources, launch.entry, &jit::Resources::entry);
    if (used != binary.resources.end()) {
      line += text(", {} registers, {} bytes spilled, {} bytes of stack", used->registers, used->spill_bytes,
                   used->stack_bytes);
    }
    print(text("{}, {} bytes of shared memory\n", line, launch.shared_bytes));
  }
}

}  // namespace tilec::cli
