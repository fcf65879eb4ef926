// The order of the passes, and what each form admits.
#include <array>

#include "passes/passes.h"

namespace tilec {
namespace {

// clang-format off
constexpr std::array kEarly{
    Pass{"expand",      expand_fills,        Form::checked},
    Pass{"simplify",    simplify_checked,    Form::checked},
    Pass{"merge",       merge_dimensions,    Form::checked},
};
constexpr std::array kMiddle{
    Pass{"sweep",       sweep_whole_axes,    Form::checked},
    Pass{"tile",        tile_axes,           Form::tiled},
    Pass{"fuse",        simplify_tiled,      Form::tiled},
    Pass{"collapse",    collapse_loops,      Form::tiled},
    Pass{"select",      select_instructions, Form::tiled},
    Pass{"bundle",      bundle_rows,         Form::tiled},
    Pass{"gather",      gather_results,      Form::tiled},
    Pass{"layout",      solve_layouts,       Form::laid_out},
    Pass{"coalesce",    coalesce_copies,     Form::laid_out},
    Pass{"thin",        thin_repeated_loads, Form::laid_out},
    Pass{"feed",        feed_loads,          Form::laid_out},
    Pass{"scales",      feed_scales,         Form::laid_out},
    Pass{"batch",       batch_trips,         Form::laid_out},
    Pass{"specialize",  specialize_warps,    Form::laid_out},
    Pass{"send",        send_results,        Form::laid_out},
    Pass{"stream",      stream_copies,       Form::laid_out},
    Pass{"fetch",       fetch_rows,          Form::laid_out},
    Pass{"multicast",   multicast_loads,     Form::laid_out},
    Pass{"overlap",     overlap_products,    Form::laid_out},
    Pass{"defer",       defer_stores,        Form::laid_out},
    Pass{"registers",   count_registers,     Form::laid_out},
    Pass{"allocate",    allocate_storage,    Form::laid_out},
};
constexpr std::array kLate{
    Pass{"peel",        peel_loops,          Form::laid_out},
    Pass{"skip",        skip_idle_warps,     Form::laid_out},
    Pass{"swizzle",     swizzle_shared,      Form::laid_out},
    Pass{"synchronize", synchronize_threads, Form::laid_out},
    Pass{"lower",       lower_to_threads,    Form::threads},
    Pass{"narrow",      narrow_indices,      Form::threads},
};
// clang-format on

template <class... Nodes>
bool is_one_of(const Stmt& stmt) {
  return (std::holds_alternative<Nodes>(stmt.node) || ...);
}

bool admits(Form form, const Stmt& stmt) {
  if (is_one_of<Let, Assign, If, While, Break>(stmt))
    return form != Form::laid_out || stmt.layout || domain_of(stmt).empty();
  if (is_one_of<For, WholeAxis, Parallel>(stmt)) return form == Form::checked;
  if (is_one_of<Loop, Launch, Array>(stmt)) return form != Form::checked;
  if (is_one_of<Sync>(stmt)) return form == Form::tiled || form == Form::laid_out;
  if (is_one_of<Ring, Roles>(stmt)) return form == Form::laid_out;
  if (is_one_of<Call>(stmt)) return form == Form::threads;
  if (const auto* temp = stmt.as<Temp>()) return form != Form::threads || temp->tensor->role == Role::scratch;
  if (is_one_of<Check>(stmt) && domain_of(stmt).empty()) return true;
  return form != Form::threads && (form != Form::laid_out || stmt.layout);
}

class Verifier {
 public:
  Verifier(const Kernel& kernel, Form form) : form_(form) {
    visible_.insert(kernel.cores);
    for (const Argument& argument : kernel.arguments) {
      if (argument.scalar) visible_.insert(argument.scalar);
      if (argument.tensor) declare(argument.tensor);
    }
    for (const Stmt& stmt : kernel.signature) {
      for (const Symbol& symbol : symbols_bound(stmt)) visible_.insert(symbol);
    }
  }

  void check(const Block& block) {
    std::vector<Symbol> own;
    for (const Stmt& stmt : block) {
      if (!admits(form_, stmt)) throw InternalError("this form has no place for {}", to_string(Block{stmt}));
      if (const auto* temp = stmt.as<Temp>()) declare(temp->tensor);
      if (const auto* launch = stmt.as<Launch>()) visible_.insert(launch->block);
      if (const auto* launch = stmt.as<Launch>()) {
        for (const Parameter& parameter : launch->parameters) visible_.insert(parameter.symbol);
      }
      // The checked form's ranges and combiners bind in ways of their own, and the front end answers for them.
      if (form_ != Form::checked && !stmt.as<Fold>()) {
        each_symbol_read(stmt, [&](const Symbol& symbol) {
          if (!visible_.contains(symbol))
            throw InternalError("{} is unbound in {}", symbol->name, to_string(Block{stmt}));
        });
      }
      for (const Symbol& symbol : symbols_bound(stmt)) {
        if (visible_.insert(symbol).second) own.push_back(symbol);
      }
      for (const Block* inner : blocks_of(stmt)) check(*inner);
    }
    for (const Symbol& symbol : own) visible_.erase(symbol);
  }

 private:
  void declare(const Tensor& tensor) {
    visible_.insert(tensor->extents.begin(), tensor->extents.end());
    visible_.insert(tensor->strides.begin(), tensor->strides.end());
    visible_.insert(tensor->address);
  }

  Form form_;
  Symbols visible_;
};

}  // namespace

std::span<const Pass> early_passes() { return kEarly; }
std::span<const Pass> middle_passes() { return kMiddle; }
std::span<const Pass> late_passes() { return kLate; }

void verify(const Kernel& kernel, Form form) { Verifier(kernel, form).check(kernel.body); }

}  // namespace tilec
