// What a statement reads, writes and defines.
#pragma once

#include <unordered_set>

#include "tree/stmt.h"

namespace tilec {

using Symbols = std::unordered_set<Symbol>;
using Tensors = std::unordered_set<Tensor>;
using AxisSet = std::unordered_set<Axis>;  // where there may be as many as a block has

Axes among(const Axes& axes, const AxisSet& set);

/// The symbols that a statement itself binds.
std::vector<Symbol> symbols_bound(const Stmt& stmt);

/// The axes that a statement works over: it acts once for each of their elements.
Axes domain_of(const Stmt& stmt);

/// The axes that a statement reduces, scans, sorts or reindexes.
Axes combined_axes(const Stmt& stmt);

/// Calls the action for each reference in a statement's own expressions.
void each_symbol_read(const Stmt& stmt, const std::function<void(const Symbol&)>& action);

/// Of statements with all that is inside them. Never iterate over these sets where the order could show.
struct Writes {
  Symbols assigned;
  Tensors stored;
  bool breaks = false;  // may leave a loop that lies outside

  Writes() = default;
  explicit Writes(const Stmt& stmt) { add_writes(stmt); }
  explicit Writes(const Block& block);

 protected:
  void add_writes(const Stmt& stmt);
};

/// The rest too, which takes far longer to gather.
struct Effects : Writes {
  Symbols read, bound;
  Tensors loaded;

  Effects() = default;
  explicit Effects(const Stmt& stmt) { add(stmt); }
  explicit Effects(const Block& block);
  void add(const Stmt& stmt);
  /// Counts as stored those of its loaded tensors that something else may store to.
  void add_stores_among(const Tensors& tensors);

  /// Whether running these statements could change the value of an expression.
  bool changes(const Expr& expr) const;

 private:
  void add_reads(const Stmt& stmt);
};

template <class Set>
bool intersects(const Set& a, const Set& b) {
  if (a.size() > b.size()) return intersects(b, a);
  for (const auto& member : a) {
    if (b.contains(member)) return true;
  }
  return false;
}

/// How many times each symbol is read.
std::unordered_map<Symbol, int> count_uses(const Block& block);

/// For each symbol and tensor, the last of a block's statements that names it.
std::unordered_map<const void*, size_t> last_uses(const Block& block);

/// Applies an edit to every block, inner ones first.
void each_block(Block& block, const std::function<void(Block&)>& edit);

/// Applies an edit to every expression of a statement and of all that is inside it.
void edit_exprs(Stmt& stmt, const std::function<Expr(const Expr&)>& edit);

void append(Block& to, Block from);

}  // namespace tilec
