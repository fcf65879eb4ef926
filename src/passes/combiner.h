// Applying the function that a reduction or a scan combines with.
#pragma once

#include "tree/stmt.h"

namespace tilec {

/// Whether a combiner is just `left op right`.
bool is_one_operation(const Combiner& combiner);

/// A combiner applied to tiles. Its own Lets go to `out`.
std::vector<Expr> combine(const Combiner& combiner, const std::vector<Expr>& left, const std::vector<Expr>& right,
                          const Span& where, Block& out);

}  // namespace tilec
