// Decides whether an encoding is one to one.
//
// Every digit's edges cut its index into pieces: with `i / 8` and `i % 8 ^ j % 8`, i is three bits and a rest. The
// stored indices are then linear over F2 in the pieces, and the map is one to one if that matrix is invertible.
#pragma once

#include "front/syntax.h"
#include "tree/expr.h"

namespace tilec::front {

/// Throws unless it is. Returns the encoding with the widest digit of each entry first.
Encoding checked_encoding(Encoding encoding, const EncodingSyntax& syntax);

}  // namespace tilec::front
