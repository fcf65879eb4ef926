// Whether tensors share memory. A launcher is given these paragraphs (see types.cuh) and jit/overlap.cpp includes the
// file, so both refuse the same arguments. The answers are exact, but for strides so tangled that a short search cannot
// tell, which count as overlapping.

struct Footprint {
  const void* data;
  int element_bytes, rank;
  const i64 *sizes, *strides;
  bool is_empty() const {
    for (int d = 0; d < rank; ++d)
      if (sizes[d] == 0) return true;
    return false;
  }
  // The elements between two neighbours along a dimension.
  i64 step(int d) const { return sizes[d] <= 1 ? 0 : strides[d] < 0 ? -strides[d] : strides[d]; }
  // The bytes that lie before `data` (side -1), or from it on (side 1).
  i64 reach(int side) const {
    i64 elements = side > 0;
    for (int d = 0; d < rank; ++d)
      if ((strides[d] > 0) == (side > 0)) elements += (sizes[d] - 1) * step(d);
    return elements * element_bytes;
  }
};

// A sum of strides, each taken from 0 to some number of times.
struct StrideSum {
  struct Term {
    i64 stride, most;
  };
  Term terms[2 * 16 + 1];  // the longest stride first: those of two tensors of the highest rank, and a byte
  int count = 0, patience = 100000;
  void add(i64 stride, i64 most) {
    if (stride == 0 || most <= 0) return;
    int place = 0;
    while (place < count && terms[place].stride > stride) ++place;
    if (place == count || terms[place].stride != stride) {
      for (int i = count++; i > place; --i) terms[i] = terms[i - 1];
      terms[place] = {stride, 0};
    }
    terms[place].most += most;
  }
  void add_bytes_of(const Footprint& tensor) {
    add(1, tensor.element_bytes - 1);
    for (int d = 0; d < tensor.rank; ++d) add(tensor.step(d) * tensor.element_bytes, tensor.sizes[d] - 1);
  }
  static i64 common_divisor(i64 a, i64 b) { return b == 0 ? a : common_divisor(b, a % b); }
  bool can_be(i64 total, int first = 0) {
    i64 reach = 0, unit = 0;
    for (int i = first; i < count; ++i) {
      reach += terms[i].stride * terms[i].most;
      unit = common_divisor(unit, terms[i].stride);
    }
    if (total == 0) return true;
    if (total < 0 || total > reach || total % unit != 0) return false;
    const i64 stride = terms[first].stride, most = terms[first].most, rest = reach - stride * most;
    for (i64 times = most < total / stride ? most : total / stride; times >= 0; --times) {
      if (total - times * stride > rest) break;
      if (--patience < 0 || can_be(total - times * stride, first + 1)) return true;
    }
    return false;
  }
};

inline bool repeats_an_element(const Footprint& tensor) {
  if (tensor.is_empty()) return false;
  // Two indices that first differ in dimension d meet if the later dimensions can make up the distance.
  i64 later_reach = 0;
  for (int d = tensor.rank - 1; d >= 0; --d) {
    if (tensor.sizes[d] > 1 && tensor.step(d) <= later_reach) {
      StrideSum sum;
      sum.add(tensor.step(d), tensor.sizes[d] - 2);
      for (int later = d + 1; later < tensor.rank; ++later) sum.add(tensor.step(later), 2 * (tensor.sizes[later] - 1));
      if (sum.can_be(later_reach - tensor.step(d))) return true;
    }
    later_reach += tensor.step(d) * (tensor.sizes[d] - 1);
  }
  return false;
}

inline bool share_a_byte(const Footprint& a, const Footprint& b) {
  if (a.is_empty() || b.is_empty()) return false;
  const i64 distance = i64(b.data) - i64(a.data);
  if (distance - b.reach(-1) >= a.reach(1) || -distance - a.reach(-1) >= b.reach(1)) return false;
  // A shared byte lies some strides above a's lowest byte, and some below b's highest.
  StrideSum sum;
  sum.add_bytes_of(a);
  sum.add_bytes_of(b);
  return sum.can_be(distance + b.reach(1) - 1 + a.reach(-1));
}

inline bool are_one_view(const Footprint& a, const Footprint& b) {
  if (a.data != b.data || a.rank != b.rank || a.element_bytes != b.element_bytes) return false;
  for (int d = 0; d < a.rank; ++d)
    if (a.sizes[d] != b.sizes[d] || (a.sizes[d] > 1 && a.strides[d] != b.strides[d])) return false;
  return true;
}
