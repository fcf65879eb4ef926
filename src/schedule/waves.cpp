#include "schedule/waves.h"

#include <algorithm>
#include <cmath>

#include "target/rates.h"

namespace tilec {
namespace {

const Estimate& longest_of(const Variant& variant) {
  return *std::ranges::max_element(variant.estimates, {}, &Estimate::seconds);
}

/// Of the longest launch, over the arguments alone. Null if the host cannot tell.
Expr runs_of(const Variant& variant) {
  if (variant.estimates.empty()) return nullptr;
  const Kernel& kernel = variant.kernel;
  // With cores to spare, every run would have a block of its own.
  Substitution values{{kernel.cores, integer(Facts::kSmall)}};
  for (const Block* part : {&kernel.signature, &kernel.body}) {
    for (const Stmt& stmt : *part) {
      if (const auto* let = stmt.as<Let>()) values[let->symbol] = substitute(let->value, values);
      const auto* launch = stmt.as<Launch>();
      if (launch == nullptr || launch->number != longest_of(variant).block) continue;
      const Expr runs = substitute(launch->blocks, values);
      return runs->op == Op::constant ? nullptr : runs;
    }
  }
  return nullptr;
}

/// In nanoseconds. Null if the host cannot tell.
Expr time_of(const Variant& variant, const Target& target) {
  const Expr runs = runs_of(variant);
  if (!runs) return nullptr;
  const Estimate& longest = longest_of(variant);
  const double wave = (variant.seconds * 1e9 - rates_of(target).launch) / std::ceil(longest.waves);
  return cdiv(runs, ref(variant.kernel.cores) * longest.blocks_per_core) * std::llround(wave);
}

}  // namespace

Expr streams_at_full_rate(const Variant& variant) {
  const Expr runs = runs_of(variant);
  if (!runs || longest_of(variant).bound != Estimate::Bound::memory) return nullptr;
  return less(ref(variant.kernel.cores), runs * 2);
}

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
