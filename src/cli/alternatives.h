// Which variants a generated file holds, since it cannot compile one when the arguments come.
#pragma once

#include "cli/job.h"
#include "emit/standalone.h"

namespace tilec::cli {

using Alternatives = std::vector<Alternative>;

/// Of each subject, for each of the job's targets, in the order that the launcher tries them.
std::vector<Alternatives> alternatives_of(Job& job, const std::vector<Subject>& subjects);

}  // namespace tilec::cli
