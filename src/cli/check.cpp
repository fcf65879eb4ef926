// `tilec check`
#include "cli/job.h"

namespace tilec::cli {

void check(Job& job) {
  if (job.module().kernels().empty() && job.request.kernels.empty()) return;  // a file for others to import
  std::vector<Subject> subjects = job.subjects();
  // What stands under `if bias` is checked only where there is a bias.
  for (Subject complete : std::vector(subjects)) {
    const size_t asked_for = complete.recipe.present.size();
    for (const Declaration::Slot& slot : complete.function.declaration().slots) {
      if (slot.is_optional) complete.recipe.present.insert(slot.name);
    }
    if (complete.recipe.present.size() > asked_for) subjects.push_back(complete);
  }
  if (job.request.targets.empty()) {
    job.check_all(subjects, nullptr);
    return;
  }
  for (const Target* target : job.targets()) {
    const std::vector<Kernel> kernels = job.check_all(subjects, target);
    for (size_t i = 0; i < subjects.size(); ++i) {
      jit::typical_variant(subjects[i].function, kernels[i], subjects[i].recipe, *target,
                           TranslateOptions::Assume::sizes);
    }
  }
}

}  // namespace tilec::cli
