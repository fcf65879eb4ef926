// Spells out what declarations only promise, so that later passes see nothing but `parallel` blocks and stores.
//
//     -> (y: f32[N] = 0)      ->      parallel i in tiles(N) { y[i] = 0; }
//
// It also moves the host's checks ahead of every launch, and its axes into the blocks that use them.
#include <algorithm>

#include "passes/passes.h"

namespace tilec {
namespace {

class Expander {
 public:
  void fill_argument(const Tensor& tensor, Block& out) {
    if (tensor->fill) out.push_back(parallel_store(tensor, tensor->fill, nullptr));
    if (!tensor->pad) return;
    TensorInfo padded = *tensor;
    for (const std::vector<IndexDigit>& digits : tensor->encoding) {
      const IndexDigit& top = digits.front();
      if (top.modulus == 0)
        padded.shape[top.index] = cdiv(tensor->shape[top.index], integer(top.divisor)) * top.divisor;
    }
    // One block for each face of the padding, so that only the padding is visited.
    const Tensor whole = std::make_shared<TensorInfo>(std::move(padded));
    for (size_t d = 0; d < tensor->shape.size(); ++d) {
      if (same(whole->shape[d], tensor->shape[d])) continue;
      std::vector<Expr> from(tensor->shape.size(), integer(0));
      from[d] = tensor->shape[d];
      out.push_back(parallel_store(whole, tensor->pad, &from));
    }
  }

  Block host(Block block, Block axes) {
    Block out;
    for (Stmt& stmt : block) {
      if (stmt.as<WholeAxis>()) {
        axes.push_back(std::move(stmt));
        continue;
      }
      if (auto* branch = stmt.as<If>()) {
        branch->then = host(std::move(branch->then), axes);
        branch->otherwise = host(std::move(branch->otherwise), axes);
      } else if (auto* parallel = stmt.as<Parallel>()) {
        parallel->body.insert(parallel->body.begin(), axes.begin(), axes.end());
        each_block(parallel->body, fill_on_chip);
        loosen_long_tiles(*parallel, stmt.where);
      }
      bind_run_bounds(stmt, axes);
      out.push_back(std::move(stmt));
      if (const auto* temp = out.back().as<Temp>()) fill_argument(Tensor(temp->tensor), out);
    }
    return out;
  }

 private:
  Stmt parallel_store(const Tensor& tensor, const Expr& value, const std::vector<Expr>* from) {
    Parallel parallel{--last_number_, {}, {}};
    std::vector<Expr> indices;
    for (size_t d = 0; d < tensor->shape.size(); ++d) {
      const Axis axis = make_axis(text("i{}", d), tensor->where);
      parallel.levels.push_back({{}, {nullptr, axis, from != nullptr ? (*from)[d] : integer(0), tensor->shape[d]}});
      indices.push_back(axis_index(axis));
    }
    parallel.body.emplace_back(Store{tensor, indices, value, boolean(true)}, tensor->where);
    return {std::move(parallel), tensor->where};
  }

  /// A long run that the author has sized becomes a whole axis over that run, which can be looped over.
  static void loosen_long_tiles(Parallel& parallel, const Span& where) {
    constexpr int64_t kLongestKept = 256;
    constexpr int64_t kLargestKept = 4096;
    bool has_dots = false;
    int64_t volume = 1;
    const auto measure = [&](const Range& range) {
      volume = std::min(volume * std::clamp<int64_t>(range.tile, 1, kLargestKept), 2 * kLargestKept);
    };
    for (const Parallel::Level& level : parallel.levels) measure(level.range);
    each_stmt(parallel.body, [&](const Stmt& stmt) {
      if (const auto* loop = stmt.as<For>()) measure(loop->range);
      has_dots |= stmt.as<Let>() && stmt.as<Let>()->value->op == Op::dot;
    });
    const int64_t longest = volume > kLargestKept && !has_dots ? 16 : kLongestKept;
    const auto loosen = [&](Range& range, Block& body) {
      if (range.tile <= longest) return;
      const Symbol run = make_symbol(range.name(), Scalar::index);
      const Expr start = range.lo + ref(run) * range.tile;
      body.emplace(body.begin(), WholeAxis{range.axis, start, start + minimum(integer(range.tile), range.hi - start)},
                   where);
      range = {run, nullptr,      integer(0), cdiv(maximum(range.hi - range.lo, integer(0)), integer(range.tile)),
               0,   range.reverse};
    };
    each_block(parallel.body, [&](Block& block) {
      for (Stmt& stmt : block) {
        if (auto* loop = stmt.as<For>()) loosen(loop->range, loop->body);
      }
    });
    for (auto level = parallel.levels.rbegin(); level != parallel.levels.rend(); ++level)
      loosen(level->range, parallel.body);
  }

  static void fill_on_chip(Block& block) {
    Block out;
    for (Stmt& stmt : block) {
      const Tensor tensor = stmt.as<Temp>() ? stmt.as<Temp>()->tensor : nullptr;
      out.push_back(std::move(stmt));
      if (!tensor || !tensor->fill) continue;
      std::vector<Expr> indices;
      for (const Expr& extent : tensor->shape) {
        const Axis axis = make_axis(text("{}_{}", tensor->name, indices.size()), tensor->where);
        out.emplace_back(WholeAxis{axis, integer(0), extent}, tensor->where);
        indices.push_back(axis_index(axis));
      }
      out.emplace_back(Store{tensor, indices, tensor->fill, boolean(true)}, tensor->where);
    }
    block = std::move(out);
  }

  /// A whole axis may become a loop, whose runs have other bounds than the author means. Loads lose their masks, which
  /// are only hints.
  static void bind_run_bounds(Stmt& stmt, const Block& host_axes) {
    Substitution bounds;
    const auto note = [&](const Stmt& declaration) {
      const auto* whole = declaration.as<WholeAxis>();
      if (whole == nullptr) return;
      const Expr lo = substitute(whole->lo, bounds);
      const Expr hi = substitute(whole->hi, bounds);
      bounds[whole->axis->start] = lo;
      bounds[whole->axis->stop] = maximum(lo, hi);
    };
    each_stmt(host_axes, note);
    for (const Block* inner : blocks_of(stmt)) each_stmt(*inner, note);
    edit_exprs(stmt, [&](const Expr& expr) {
      return substitute(expr->op == Op::load ? load(expr->tensor(), expr->indices(), nullptr, expr->fill()) : expr,
                        bounds);
    });
  }

  int last_number_ = 0;  // blocks that the author did not write count down from -1
};

}  // namespace

void expand_fills(Kernel& kernel, const Context& context) {
  Expander expander;
  Block work;
  for (const Argument& argument : kernel.arguments) {
    if (argument.tensor) expander.fill_argument(argument.tensor, work);
  }
  append(work, expander.host(std::move(kernel.body), {}));
  kernel.body.clear();
  for (const bool comes_first : {true, false}) {
    for (const Stmt& stmt : work) {
      if ((stmt.as<Let>() || stmt.as<Check>()) == comes_first) kernel.body.push_back(stmt);
    }
  }
  for (const Stmt& stmt : kernel.signature) context.facts.learn(stmt);
  const auto learn = [&](const auto&, const Stmt& stmt) { context.facts.learn(stmt); };
  each_on_host<Let>(kernel.body, learn);
  each_on_host<Temp>(kernel.body, learn);
}

}  // namespace tilec
