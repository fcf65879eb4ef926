#include "support/placement.h"

#include <algorithm>
#include <numeric>

namespace tilec::test {
namespace {

constexpr std::byte poison{0xff};
constexpr int64_t alignment = 256;

}  // namespace

const char* name_of(Placement placement) {
  constexpr const char* names[] = {"dense", "pitched", "misaligned", "transposed", "strided"};
  return names[static_cast<int>(placement)];
}

jit::HostTensor place(Scalar type, const jit::Extents& shape, Placement placement) {
  const int rank = static_cast<int>(shape.size()), last = rank - 1;
  if (placement == Placement::transposed && rank >= 2) {
    jit::Extents swapped = shape;
    std::swap(swapped[last - 1], swapped[last]);
    return place(type, swapped, Placement::pitched).transposed(last - 1, last);
  }

  // The tensor is a slice of a larger one.
  jit::Extents outer = shape, start(rank, 0), step(rank, 1);
  if (rank > 0) {
    const int64_t bytes = bytes_of(type), vector = 16 / bytes;
    if (placement == Placement::pitched) {
      outer[last] = (shape[last] / vector + 2) * vector;
      if (rank > 2) outer[last - 1] += 1;
    } else if (placement == Placement::misaligned) {
      start[last] = 1;
      outer[last] = (shape[last] + 1) | 1;
    } else if (placement == Placement::strided) {
      step[last] = 2;
      outer[last] *= 2;
      if (rank > 1 && shape[0] > 0) start[0] = shape[0] - 1, step[0] = -1;
    }
    const int64_t slab_bytes = std::accumulate(outer.begin() + 1, outer.end(), bytes, std::multiplies<>());
    const int64_t margin = alignment / std::gcd(alignment, slab_bytes);
    start[0] += margin;
    outer[0] += 2 * margin;
  }
  jit::HostTensor tensor(type, outer);
  std::fill_n(tensor.storage(), tensor.storage_bytes(), poison);
  for (int d = 0; d < rank; ++d) tensor = tensor.slice(d, start[d], shape[d], step[d]);
  return tensor;
}

int64_t stray_bytes(const jit::HostTensor& tensor) {
  const jit::HostTensor copy = tensor.clone();
  const jit::TensorView& view = copy.view();
  const int bytes = bytes_of(view.type);
  for (int64_t position = 0; position < view.count(); ++position) {
    int64_t offset = 0, rest = position;
    for (int d = view.rank; d-- > 0; rest /= view.extents[d]) offset += rest % view.extents[d] * view.strides[d];
    std::fill_n(static_cast<std::byte*>(view.data) + offset * bytes, bytes, poison);
  }
  return std::count_if(copy.storage(), copy.storage() + copy.storage_bytes(), [](std::byte b) { return b != poison; });
}

}  // namespace tilec::test
