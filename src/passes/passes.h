// The passes. pipeline.cpp has their order.
#pragma once

#include <span>

#include "analysis/bounds.h"
#include "analysis/effects.h"
#include "passes/schedule.h"
#include "target/target.h"

namespace tilec {

struct Context {
  const Target& target;
  Facts& facts;
  const Schedule& schedule;
};

/// A pinned way of copying cannot serve the arguments' strides or alignment.
struct Unservable : Error {
  explicit Unservable(const Error& error) : Error(error) {}
};

enum class Form : uint8_t { checked, tiled, laid_out, threads };

struct Pass {
  const char* name;
  void (*run)(Kernel&, const Context&);
  Form form;  // that it leaves
};

/// The passes that need no schedule; those whose result shows whether a schedule fits; and the rest.
std::span<const Pass> early_passes();
std::span<const Pass> middle_passes();
std::span<const Pass> late_passes();

/// Throws an InternalError unless the kernel is in the form, and names only what is in scope.
void verify(const Kernel& kernel, Form form);

void expand_fills(Kernel& kernel, const Context& context);
void simplify_checked(Kernel& kernel, const Context& context);
void merge_dimensions(Kernel& kernel, const Context& context);
void sweep_whole_axes(Kernel& kernel, const Context& context);
void tile_axes(Kernel& kernel, const Context& context);
void simplify_tiled(Kernel& kernel, const Context& context);
void collapse_loops(Kernel& kernel, const Context& context);
void select_instructions(Kernel& kernel, const Context& context);
void bundle_rows(Kernel& kernel, const Context& context);
void gather_results(Kernel& kernel, const Context& context);
void solve_layouts(Kernel& kernel, const Context& context);
void coalesce_copies(Kernel& kernel, const Context& context);
void thin_repeated_loads(Kernel& kernel, const Context& context);
void feed_loads(Kernel& kernel, const Context& context);
void feed_scales(Kernel& kernel, const Context& context);
void batch_trips(Kernel& kernel, const Context& context);
void specialize_warps(Kernel& kernel, const Context& context);
void send_results(Kernel& kernel, const Context& context);
void stream_copies(Kernel& kernel, const Context& context);
void fetch_rows(Kernel& kernel, const Context& context);
void multicast_loads(Kernel& kernel, const Context& context);
void overlap_products(Kernel& kernel, const Context& context);
void defer_stores(Kernel& kernel, const Context& context);
void count_registers(Kernel& kernel, const Context& context);
void allocate_storage(Kernel& kernel, const Context& context);
void peel_loops(Kernel& kernel, const Context& context);
void skip_idle_warps(Kernel& kernel, const Context& context);
void swizzle_shared(Kernel& kernel, const Context& context);
void synchronize_threads(Kernel& kernel, const Context& context);
void lower_to_threads(Kernel& kernel, const Context& context);
void narrow_indices(Kernel& kernel, const Context& context);

constexpr int kSpareRegisters = 32;  // for addresses, counters and temporaries

/// What a producer warp keeps: the least that there is, if the consumers need the rest.
int producer_registers(const Launch& launch, const Target& target);

/// The registers that each computing thread of an allocated Launch may have.
int register_budget(const Launch& launch, const Target& target);

/// What the warps do that are not producers.
inline Block& computing_part(Launch& launch) { return roles_of(launch) ? roles_of(launch)->consumer : launch.body; }

/// Calls the action on each host statement of one kind, in either branch of any host `if`.
template <class Node, class HostBlock, class Action>
void each_on_host(HostBlock& host, const Action& action) {
  for (auto& stmt : host) {
    if (auto* node = stmt.template as<Node>()) action(*node, stmt);
    if (auto* branch = stmt.template as<If>()) {
      each_on_host<Node>(branch->then, action);
      each_on_host<Node>(branch->otherwise, action);
    }
  }
}

template <class Action>
void each_launch(Kernel& kernel, const Action& action) {
  each_on_host<Launch>(kernel.body, [&](Launch& launch, Stmt&) { action(launch); });
}

}  // namespace tilec
