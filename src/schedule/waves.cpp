#include "schedule/waves.h"

#include <algorithm>
#include <cmath>

#include "target/rates.h"

namespace tilec {
namespace {

/// In nanoseconds, over the arguments alone. Null if the host cannot tell.
Expr time_of(const Variant& variant, const Target& target) {
  if (variant.estimates.empty()) return nullptr;
  const Kernel& kernel = variant.kernel;
  const Estimate longest = std::ranges::max(variant.estimates, {}, &Estimate::seconds);
  // With cores to spare, every run would have a block of its own.
  Substitution values{{kernel.cores, integer(Facts::kSmall)}};
  for (const Block* part : {&kernel.signature, &kernel.body}) {
    for (const Stmt& stmt : *part) {
      if (const auto* let = stmt.as<Let>()) values[let->symbol] = substitute(let->value, values);
      const auto* launch = stmt.as<Launch>();
      if (launch == nullptr || launch->number != longest.block) continue;
      const Expr runs = substitute(launch->blocks, values);
      if (runs->op == Op::constant) return nullptr;
      const double wave = (variant.seconds * 1e9 - rates_of(target).launch) / std::ceil(longest.waves);
      return cdiv(runs, ref(kernel.cores) * longest.blocks_per_core) * std::llround(wave);
    }
  }
  return nullptr;
}

}  // namespace

void choose_by_waves(std::vector<Variant>& series, const Target& target) {
  Expr soonest = time_of(series.back(), target);
  for (auto variant = series.end() - 1; variant != series.begin();) {
    --variant;
    const bool is_repeated = std::find_if(variant + 1, series.end(), [&](const Variant& later) {
                               return later.schedule == variant->schedule;
                             }) != series.end();
    const Expr own = soonest && !is_repeated ? time_of(*variant, target) : nullptr;
    if (!own) {
      variant = series.erase(variant);
      continue;
    }
    variant->assumptions.push_back(less(own, soonest));
    soonest = minimum(own, soonest);
  }
}

}  // namespace tilec
