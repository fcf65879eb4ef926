// Picks each dot's instruction and sides, and how its operands reach them.
//
//     let a = x[m, k];  let b = w[n, k];  acc = dot[k](a, b, acc);
//  -> a_tile[m, k] = x[m, k] via tma;  b_tile[n, k] = w[n, k] via tma;  acc = product(a_tile, b_tile);
//
// An operand that is computed from loads, as quantised weights are, takes the rows where it can. Its loads then go to
// shared memory as they are stored, and each thread decodes just its own fragments.
//
// Where no instruction serves, each thread multiplies out a patch of the result; a dot too small for that becomes a
// loop over its depth. Both operands are then in shared memory.
#include <algorithm>

#include "analysis/access.h"
#include "passes/operand_copies.h"
#include "passes/tidy.h"
#include "target/matrix.h"

namespace tilec {
namespace {

constexpr int kMostKeptWords = 32;  // of registers, for an operand that outlives its loop
constexpr int kNarrowColumns = 64;  // an asynchronous instruction no wider than this waits for shared memory

Expr dot_in(const Stmt& stmt) {
  if (!stmt.as<Let>() && !stmt.as<Assign>()) return nullptr;
  Expr value = exprs_of(stmt)[0];
  return value->op == Op::dot ? value : nullptr;
}

/// Casts operands, exactly, to a type that the matrix units take. Where those keep too few bits, each dot sums from
/// zero, and is then added to what came before.
void suit_to_instructions(Block& block, const Target& target) {
  Block out;
  for (Stmt& stmt : block) {
    const Expr whole = dot_in(stmt);
    if (const auto* instruction =
            whole ? instruction_for(target, whole->args[0]->type, whole->args[1]->type) : nullptr) {
      std::vector<Expr> args = whole->args;
      for (size_t side = 0; side < 2; ++side) {
        if (!instruction->takes(args[side]->type))
          args[side] = let_of(args[side]->symbol()->name, cast(instruction->inputs[0], args[side]), stmt.where, out);
      }
      *exprs_of(stmt)[0] = instruction->truncates_sums && args.size() == 3
                               ? args[2] + let_of("part", dot(whole->contracted(), args[0], args[1]), stmt.where, out)
                               : with_args(whole, args);
    }
    out.push_back(std::move(stmt));
  }
  block = std::move(out);
}

class Selector {
 public:
  Selector(const Launch& launch, const Context& context, Bounds& bounds)
      : context_(context),
        schedule_(context.schedule.at(launch.number)),
        copier_(launch, context, bounds),
        stored_(Writes(launch.body).stored) {
    survey(launch.body, 0);
    for (const auto& [dot, depth] : dots_) plan(dot, depth);
  }

  Substitution fetched;  // the loads that now come through shared memory

  void rewrite_block(Block& block, bool producer_follows) {
    Block out;
    std::vector<Symbol> waiting;
    for (Stmt& stmt : block) {
      // An operand is staged as late as can be, but outside the loops that it is the same for.
      if (!waiting.empty()) {
        Symbols used;
        each_stmt(stmt, [&](const Stmt& inner) {
          if (const Expr dot = dot_in(inner)) used.insert({dot->args[0]->symbol(), dot->args[1]->symbol()});
        });
        std::erase_if(waiting, [&](const Symbol& symbol) {
          if (used.contains(symbol)) stage(symbol, producer_follows, out);
          return used.contains(symbol);
        });
      }
      for (const Symbol& symbol : symbols_bound(stmt)) {
        if (operands_.contains(symbol)) waiting.push_back(symbol);
      }
      for (Block* inner : blocks_of(stmt)) rewrite_block(*inner, producer_follows && copier_.producer().follows(stmt));
      if (const auto* let = stmt.as<Let>(); let != nullptr && to_fetch_.contains(let->symbol)) {
        fetched[let->symbol] = copier_.fetch(let->symbol, let->value, producer_follows, stmt.where, out);
      } else if (const Expr dot = dot_in(stmt)) {
        multiply(stmt, dot, out);
      } else {
        out.push_back(std::move(stmt));
      }
    }
    block = std::move(out);
  }

 private:
  struct Definition {
    Expr value;
    int loop_depth = 0;
    Span where;
  };
  struct Operand {
    Axis depth;
    bool has_depth_innermost = false;  // whichever axis is contiguous in its source
    bool is_kept = false;              // also loaded into registers, once
    std::optional<Buffer> buffer;
    Expr kept;
  };
  struct Plan {
    Product product;
    enum class Rows : uint8_t { shared, kept, computed } rows = Rows::shared;
  };

  void survey(const Block& block, int loop_depth) {
    for (const Stmt& stmt : block) {
      const Expr dot = dot_in(stmt);
      bool follows_dot = dot != nullptr;
      each_symbol_read(stmt, [&](const Symbol& symbol) { follows_dot |= from_dots_.contains(symbol); });
      for (const Symbol& symbol : symbols_bound(stmt)) {
        definitions_[symbol] = {stmt.as<Let>() ? stmt.as<Let>()->value : nullptr, loop_depth, stmt.where};
        if (follows_dot || symbol->is_mutable) from_dots_.insert(symbol);
      }
      if (dot) dots_.emplace_back(dot, loop_depth), reduced_.insert(dot->contracted().begin(), dot->contracted().end());
      if (dot) multiplied_.insert({dot->args[0]->symbol(), dot->args[1]->symbol()});
      if (const auto* fold = stmt.as<Fold>()) reduced_.insert(fold->axes.begin(), fold->axes.end());
      for (const Block* inner : blocks_of(stmt)) survey(*inner, loop_depth + (stmt.as<If>() ? 0 : 1));
    }
  }

  /// The load that an operand is, with any padding folded into its mask.
  Expr source_of(const Symbol& symbol) const {
    const Expr value = definitions_.at(symbol).value;
    if (!value || symbol->is_mutable || value->axes != symbol->axes) return nullptr;
    Expr source = value;
    if (value->op == Op::select && value->args[1]->op == Op::ref) {
      const Expr inner = source_of(value->args[1]->symbol());
      if (!inner || !same(inner->fill(), value->args[2]) || axes_of(inner->indices()) != value->axes) return nullptr;
      source = load(inner->tensor(), inner->indices(), both(inner->mask(), value->args[0]), inner->fill());
    }
    if (source->op != Op::load || source->tensor()->role == Role::on_chip || stored_.contains(source->tensor()))
      return nullptr;
    const bool reads_variable =
        any_node(source, [](const Expr& e) { return e->op == Op::ref && e->symbol()->is_mutable; });
    return reads_variable ? nullptr : source;
  }

  /// The loads, as large as itself, that an operand is computed from in each trip. None unless one can be fetched.
  std::vector<Symbol> encoded_loads(const Symbol& operand, int loop_depth) {
    if (source_of(operand) || from_dots_.contains(operand) || definitions_.at(operand).loop_depth != loop_depth)
      return {};
    std::vector<Symbol> loads;
    std::vector<Symbol> reached{operand};
    for (size_t i = 0; i < reached.size(); ++i) {
      const Definition& definition = definitions_.at(reached[i]);
      if (!definition.value || definition.loop_depth != loop_depth) continue;
      if (definition.value->op == Op::load) {
        if (!multiplied_.contains(reached[i]) && source_of(reached[i]) && copier_.can_fetch(definition.value))
          loads.push_back(reached[i]);
        continue;
      }
      each_node(definition.value, [&](const Expr& part) {
        if (part->op == Op::ref && part->axes == operand->axes &&
            std::count(reached.begin(), reached.end(), part->symbol()) == 0)
          reached.push_back(part->symbol());
      });
    }
    return loads;
  }

  const MatrixInstruction* fitting_instruction(const Product& product) const {
    const auto lies_otherwise = [&](const Expr& operand) {
      const auto found = operands_.find(operand->symbol());
      return found != operands_.end() && found->second.has_depth_innermost && found->second.depth != product.depth;
    };
    const bool needs_any_order = lies_otherwise(product.a) || lies_otherwise(product.b);
    const int warps = schedule_.warps;
    for (const MatrixInstruction* candidate : context_.target.instructions) {
      const int columns = candidate->is_asynchronous() ? 2 * candidate->columns : candidate->columns;
      if (needs_any_order && candidate->is_asynchronous() && candidate->wants_depth_innermost) continue;
      if (candidate->takes(product.a->type) && candidate->takes(product.b->type) && warps % candidate->warps() == 0 &&
          product.rows->size % candidate->rows == 0 && product.columns->size % columns == 0 &&
          product.depth->size % candidate->depth == 0) {
        return candidate;
      }
    }
    return nullptr;
  }

  /// An axis that nothing reduces makes the better rows, since a row stays within a warp; after that, the one that lets
  /// an earlier product's result or a decoded operand stay in registers, and then the one that makes the instructions
  /// wide. Dots with the same axes take the same sides.
  void choose_sides(Product& product, int loop_depth) {
    const Axes pair = unite({product.rows}, {product.columns});
    auto known = std::find_if(rows_of_.begin(), rows_of_.end(), [&](const auto& entry) { return entry.first == pair; });
    if (known == rows_of_.end()) {
      const MatrixInstruction& fastest = *context_.target.instructions[0];
      const auto merit = [&](const Axis& axis, const Expr& operand, const Axis& other) {
        const int row_tiles = axis->size / fastest.rows;
        const int sharing_columns =
            std::max(schedule_.warps / fastest.warps() / std::max(row_tiles & -row_tiles, 1), 1);
        return std::tuple{!reduced_.contains(axis), axis->size % fastest.rows == 0,
                          from_dots_.contains(operand->symbol()), !encoded_loads(operand->symbol(), loop_depth).empty(),
                          fastest.is_asynchronous() && other->size / sharing_columns > kNarrowColumns};
      };
      const bool swaps =
          merit(product.columns, product.b, product.rows) > merit(product.rows, product.a, product.columns);
      known = rows_of_.insert(known, {pair, swaps ? product.columns : product.rows});
    }
    if (known->second == product.rows) return;
    std::swap(product.rows, product.columns);
    std::swap(product.a, product.b);
  }

  void plan(const Expr& dot, int loop_depth) {
    Plan& plan = plans_[dot];
    Product& product = plan.product = {.a = dot->args[0], .b = dot->args[1], .depth = dot->contracted().back()};
    const Axes rows = without(product.a->axes, {product.depth});
    const Axes columns = without(product.b->axes, {product.depth});
    if (dot->contracted().size() == 1 && rows.size() == 1 && columns.size() == 1) {
      product.rows = rows[0];
      product.columns = columns[0];
      choose_sides(product, loop_depth);
      product.instruction = fitting_instruction(product);
    }
    const Symbol& a = product.a->symbol();
    const std::vector<Symbol> encoded =
        product.instruction != nullptr ? encoded_loads(a, loop_depth) : std::vector<Symbol>();
    to_fetch_.insert(encoded.begin(), encoded.end());
    if (!encoded.empty() || (product.instruction != nullptr && from_dots_.contains(a) && !source_of(a))) {
      plan.rows = Plan::Rows::computed;
    } else if (product.instruction != nullptr && schedule_.keeps_operands &&
               definitions_.at(a).loop_depth < loop_depth) {
      const int sharing_warps = std::min(schedule_.warps, product.rows->size / 16);
      const int words =
          product.rows->size * product.depth->size * bytes_of(a->type) / (4 * context_.target.lanes * sharing_warps);
      if (words <= kMostKeptWords) plan.rows = Plan::Rows::kept;
    }
    const auto note = [&](Operand& operand) {
      if (operand.has_depth_innermost) return;
      operand.depth = product.depth;
      operand.has_depth_innermost = product.instruction != nullptr && product.instruction->wants_depth_innermost;
    };
    if (plan.rows != Plan::Rows::computed) note(operands_[a]);
    if (plan.rows == Plan::Rows::kept) operands_[a].is_kept = true;
    note(operands_[product.b->symbol()]);
    const MatrixInstruction& plain = plain_instruction(context_.target);
    if (product.instruction == nullptr && product.rows && product.rows->size % plain.rows == 0 &&
        product.columns->size % plain.columns == 0 && product.depth->size % plain.depth == 0 && bits_of(a->type) >= 8 &&
        product.rows->size * product.columns->size >= schedule_.warps * plain.rows * plain.columns) {
      product.instruction = &plain;
    }
  }

  void stage(const Symbol& symbol, bool producer_follows, Block& out) {
    Operand& operand = operands_.at(symbol);
    const Span& where = definitions_.at(symbol).where;
    const Expr source = source_of(symbol);
    const Axis contiguous =
        source && !operand.has_depth_innermost ? contiguous_axis(Access::of(source), context_.facts) : nullptr;
    const Axes order = with_innermost(symbol->axes, contiguous ? contiguous : operand.depth);
    const Buffer& buffer = operand.buffer.emplace(symbol->name + "_tile", symbol->type, order, where, out);
    if (source) {
      copier_.copy(source, buffer, producer_follows, where, out);
    } else {
      out.emplace_back(buffer.store(ref(symbol)), where);
    }
    if (operand.is_kept) operand.kept = let_of(symbol->name, load(buffer.tensor, buffer.indices()), where, out);
  }

  Expr staged(const Expr& operand, const std::unordered_map<Axis, Expr>& replacements = {}) const {
    const Buffer& buffer = *operands_.at(operand->symbol()).buffer;
    return load(buffer.tensor, buffer.indices(replacements));
  }

  void multiply(const Stmt& stmt, const Expr& dot, Block& out) {
    const Plan& plan = plans_.at(dot);
    Product product = plan.product;
    const auto* let = stmt.as<Let>();
    const Symbol result = let != nullptr ? let->symbol : stmt.as<Assign>()->symbol;
    const bool is_in_place = result->axes == dot->axes && (result->is_mutable || product.instruction != nullptr);
    product.sum = is_in_place ? result : make_symbol(result->name, result->type, dot->axes, true);
    const bool starts_empty =
        dot->args.size() == 2 && product.instruction != nullptr && product.instruction->is_asynchronous();
    const Expr start = dot->args.size() == 2 ? zero(dot->type) : dot->args[2];
    if (let != nullptr || !is_in_place) {
      out.push_back(starts_empty ? Stmt(Array{product.sum, 0}, stmt.where) : Stmt(Let{product.sum, start}, stmt.where));
    } else if (!starts_empty && !same(start, ref(result))) {
      out.emplace_back(Assign{result, start}, stmt.where);
    }
    if (product.instruction == nullptr) {
      out.push_back(scalar_loops(product, dot->contracted(), stmt.where));
    } else {
      product.accumulate = boolean(!starts_empty);
      if (plan.rows == Plan::Rows::kept) product.a = operands_.at(product.a->symbol()).kept;
      if (plan.rows == Plan::Rows::shared) product.a = staged(product.a);
      product.b = staged(product.b);
      out.emplace_back(product, stmt.where);
    }
    if (is_in_place) return;
    out.push_back(let != nullptr ? Stmt(Let{result, ref(product.sum)}, stmt.where)
                                 : Stmt(Assign{result, ref(product.sum)}, stmt.where));
  }

  Stmt scalar_loops(const Product& product, const Axes& depths, const Span& where) const {
    std::unordered_map<Axis, Expr> steps;
    for (const Axis& depth : depths) steps[depth] = ref(make_symbol(depth->name, Scalar::index));
    Block body;
    const auto factor = [&](const Expr& operand) {
      return cast(product.sum->type, let_of(operand->symbol()->name, staged(operand, steps), where, body));
    };
    const Expr a = factor(product.a);
    const Expr b = factor(product.b);
    body.emplace_back(Assign{product.sum, ref(product.sum) + a * b}, where);
    for (const Axis& depth : depths) {
      Stmt loop(Loop{steps[depth]->symbol(), integer(0), integer(depth->size), integer(1), std::move(body),
                     depth == depths[0] ? 4 : 1},
                where);
      body = {std::move(loop)};
    }
    return body[0];
  }

  const Context& context_;
  const BlockSchedule& schedule_;
  OperandCopier copier_;
  Tensors stored_;
  std::unordered_map<Symbol, Definition> definitions_;
  Symbols from_dots_, multiplied_, to_fetch_;
  AxisSet reduced_;
  std::vector<std::pair<Expr, int>> dots_;  // with their loop depths
  std::vector<std::pair<Axes, Axis>> rows_of_;
  std::unordered_map<Expr, Plan> plans_;
  std::unordered_map<Symbol, Operand> operands_;  // that are staged
};

}  // namespace

void select_instructions(Kernel& kernel, const Context& context) {
  Bounds bounds(context.facts, kernel);
  each_launch(kernel, [&](Launch& launch) {
    each_block(launch.body, [&](Block& block) { suit_to_instructions(block, context.target); });
    Selector selector(launch, context, bounds);
    selector.rewrite_block(launch.body, true);
    for (Stmt& stmt : launch.body)
      edit_exprs(stmt, [&](const Expr& expr) { return substitute(expr, selector.fetched); });
    remove_dead(launch.body);
  });
}

}  // namespace tilec
