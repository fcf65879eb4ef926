// Turns "this must hold where the result is needed" into Checks and load masks.
//
//   n < L ? x[n + 1] : 0            check !(n < L) || n + 1 < N;   load x[n + 1] where n < L
//   n < L ? sum[n](x[n + 1]) : 0    check !any[n](n < L) || n + 1 < N;   load x[n + 1] where any[n](n < L)
//
// Whether a load feeds such a reduction is known only later, so a load under a condition with axes waits for `finish`.
#pragma once

#include "tree/stmt.h"

namespace tilec::front {

/// What selects the code being checked: a side of `?:`, `&&`, `||` or `??`, a masking `if`, or a `return` not taken.
struct Condition {
  Expr holds;
  int id;
};
using Conditions = std::vector<Condition>;

Expr all_of(const Conditions& conditions, size_t first = 0);

/// Conditions that must hold for each element of the axes, with the message of each.
struct Requirements {
  Axes axes;
  std::vector<std::pair<Expr, std::string>> each = {};
};

void append_checks(Block& block, const Expr& needed, const Requirements& requirements, const Span& where);

class Needs {
 public:
  /// Appends a Let whose value is right only where the requirements hold.
  void append(Block& block, const Let& let, const Conditions& conditions, Requirements requirements, const Span& where);

  /// Notes that, under the conditions, a result's element depends on the operands' elements all along the axes.
  void cross(const Conditions& conditions, const Axes& axes, const std::vector<Expr>& operands);

  void finish(Block& body);

 private:
  struct Waiting {
    Conditions conditions;
    Requirements requirements;
    std::vector<int> crossed_conditions = {};
    Axes crossed_axes = {};
  };
  struct Crossing {
    Condition condition;
    Axes axes;
    std::vector<Expr> operands;
  };

  void follow_crossings(const Block& body);
  void complete(Block& block);

  std::unordered_map<Symbol, Waiting> waiting_;
  std::vector<Crossing> crossings_;
};

}  // namespace tilec::front
