#include "interpret/operations.h"

#include <algorithm>
#include <bit>
#include <numeric>

namespace tilec::interpreter {
namespace {

Numbers counting(int64_t first, int64_t count) {
  Numbers numbers(count);
  for (int64_t i = 0; i < count; ++i) numbers[i].i = first + i;
  return numbers;
}

Box box_of(const std::vector<Value>& values) {
  Box box;
  for (const Value& value : values) box = joined(std::move(box), value.box());
  return box;
}

struct ProductShape {
  int64_t batches, rows, columns, depth;
};

/// `sums[batch, row, column] += a[batch, row, :] . b[batch, column, :]`, in `double` or in wrapping `uint64_t`.
template <class T>
void add_products(const ProductShape& shape, const Number* a, const Number* b, Number* sums) {
  const auto [batches, rows, columns, depth] = shape;
  const auto as = [](Number number) { return std::bit_cast<T>(number); };
  for (int64_t row = 0; row < batches * rows; ++row, a += depth, sums += columns) {
    // Four sums at a time hide the latency of addition. Past the last column, they repeat it.
    for (int64_t column = 0; column < columns; column += 4) {
      const auto line = [&](int64_t i) {
        return b + (row / rows * columns + std::min(column + i, columns - 1)) * depth;
      };
      const std::array lines = {line(0), line(1), line(2), line(3)};
      std::array<T, 4> four{};
      for (int64_t k = 0; k < depth; ++k) {
        const T factor = as(a[k]);
        four = {four[0] + factor * as(lines[0][k]), four[1] + factor * as(lines[1][k]),
                four[2] + factor * as(lines[2][k]), four[3] + factor * as(lines[3][k])};
      }
      for (int64_t i = 0; i < 4 && column + i < columns; ++i) {
        sums[column + i] = std::bit_cast<Number>(as(sums[column + i]) + four[i]);
      }
    }
  }
}

/// A tuple of tables with equally wide rows, which are combined in place.
class Rows {
 public:
  Rows(const std::vector<Value>& values, const Box& down, const Box& across, const Combine& combine)
      : height_(count_of(down)), width_(count_of(across)), combine_(combine) {
    for (const Value& value : values) tables_.push_back(value.elements(joined(down, across)));
  }

  /// Leaves the combination of all rows in the last.
  void reduce() {
    for (int64_t gap = 1; gap < height_; gap *= 2) absorb(gap + (height_ - 1 - gap) % (2 * gap), gap);
  }

  /// Brent and Kung's inclusive scan.
  void scan() {
    int64_t gap = 1;
    for (; gap < height_; gap *= 2) absorb(2 * gap - 1, gap);
    for (gap /= 2; gap > 0; gap /= 2) absorb(3 * gap - 1, gap);
  }

  /// The last rows, as many as fill the box.
  std::vector<Value> tail(const Box& box) const {
    std::vector<Value> values;
    for (const Numbers& table : tables_) values.emplace_back(box, Numbers(table.end() - count_of(box), table.end()));
    return values;
  }

 private:
  /// `row = combine(row - gap, row)` for `first` and every `2 * gap` rows after it.
  void absorb(int64_t first, int64_t gap) {
    if (first >= height_ || width_ == 0) return;
    const int64_t count = (height_ - first - 1) / (2 * gap) + 1;
    const Box flat = {{.axis = nullptr, .begin = 0, .size = count * width_}};
    const auto rows_from = [&](int64_t row) {
      std::vector<Value> values;
      for (const Numbers& table : tables_) {
        Numbers picked(count * width_);
        for (int64_t i = 0; i < count; ++i) {
          std::copy_n(&table[(row + 2 * gap * i) * width_], width_, &picked[i * width_]);
        }
        values.emplace_back(flat, std::move(picked));
      }
      return values;
    };
    const std::vector<Value> results = combine_(rows_from(first - gap), rows_from(first));
    for (size_t member = 0; member < tables_.size(); ++member) {
      const Numbers result = results[member].elements(flat);
      for (int64_t i = 0; i < count; ++i) {
        std::copy_n(&result[i * width_], width_, &tables_[member][(first + 2 * gap * i) * width_]);
      }
    }
  }

  int64_t height_, width_;
  const Combine& combine_;
  std::vector<Numbers> tables_;
};

}  // namespace

Value indices_along(const Extent& extent) {
  return Value::computed({extent}, [](const Box& window) { return counting(window[0].begin, window[0].size); });
}

Value elementwise(Op op, Scalar result, Scalar operand, const std::array<Value, 3>& operands) {
  const auto& [a, b, c] = operands;
  if (a.is_scalar() && b.is_scalar() && c.is_scalar()) {
    return Value(apply(op, result, operand, std::array{a.scalar(), b.scalar(), c.scalar()}.data()));
  }
  // The operand with the most axes keeps its order, so that it need not be copied.
  const Value& widest = *std::ranges::max_element(operands, {}, [](const Value& value) { return value.box().size(); });
  return Value::computed(joined(joined(joined(widest.box(), a.box()), b.box()), c.box()), [=](const Box& window) {
    const std::array parts = {operands[0].over(window), operands[1].over(window), operands[2].over(window)};
    const std::array series = {parts[0].series(), parts[1].series(), parts[2].series()};
    Numbers results(count_of(window));
    apply_each(op, result, operand, series.data(), results.data(), std::ssize(results));
    return results;
  });
}

Value contract(Scalar result, const Box& depth, const Value& a, const Box& a_box, const Value& b, const Box& b_box) {
  return Value::computed(apart(joined(a_box, b_box), depth), [=](const Box& window) {
    const Box rows = apart(window, b_box);
    const Box columns = apart(window, a_box);
    const Box batches = apart(window, joined(rows, columns));
    const Box a_free = joined(batches, rows);
    const Box b_free = joined(batches, columns);
    Numbers sums(count_of(window));
    const auto add_slice = [&](const Box& slice) {
      const ProductShape shape = {count_of(batches), count_of(rows), count_of(columns), count_of(slice)};
      const auto add = is_float(result) ? add_products<double> : add_products<uint64_t>;
      add(shape, a.elements(joined(a_free, slice)).data(), b.elements(joined(b_free, slice)).data(), sums.data());
    };
    each_window(depth, add_slice, window_limit / std::max(count_of(a_free), count_of(b_free)));
    for (Number& sum : sums) sum = convert(is_float(result) ? Scalar::f64 : Scalar::u64, result, sum);
    return Value(joined(a_free, columns), std::move(sums)).elements(window);
  });
}

Value read_at(const Value& value, const Extent& along, const Value& index, const Value& fill) {
  const Box rest = apart(value.box(), {along});
  const Value source = value.over(joined(rest, {along}));
  const Value line(rest, counting(0, count_of(rest)));
  return Value::computed(box_of({line, index, fill}), [=](const Box& window) {
    const Numbers lines = line.elements(window);
    const Numbers indices = index.elements(window);
    const Series elements = source.series();
    Numbers results = fill.elements(window);
    for (size_t i = 0; i < results.size(); ++i) {
      const int64_t at = indices[i].i;
      if (at >= along.begin && at < along.begin + along.size) {
        results[i] = elements[lines[i].i * along.size + (at - along.begin)];
      }
    }
    return results;
  });
}

Value sorted_order(Scalar type, const Value& value, const Extent& along) {
  const Box box = joined(apart(value.box(), {along}), {along});
  const Numbers keys = value.elements(box);
  const auto holds = [&](Op op, Number a, Number b) {
    return apply(op, Scalar::boolean, type, std::array{a, b}.data()).i != 0;
  };
  Numbers order;
  order.reserve(keys.size());
  for (int64_t first = 0; first < std::ssize(keys); first += along.size) {
    Numbers line = counting(along.begin, along.size);
    std::ranges::stable_sort(
        line, [&](Number a, Number b) { return holds(Op::lt, a, b) || (holds(Op::ne, b, b) && holds(Op::eq, a, a)); },
        [&](Number position) { return keys[first + (position.i - along.begin)]; });
    order.insert(order.end(), line.begin(), line.end());
  }
  return {box, std::move(order)};
}

std::vector<Value> reduce(const std::vector<Value>& values, const std::vector<Value>& identities, const Box& over,
                          const Combine& combine) {
  const Box kept = apart(joined(box_of(values), box_of(identities)), over);
  std::vector<Numbers> tables(values.size());
  each_window(kept, [&](const Box& window) {
    // As in a binary counter, only totals of equally many slices are combined until the end.
    std::vector<std::vector<Value>> totals(1);
    for (const Value& identity : identities) totals[0].push_back(identity.over(window));
    const auto merge_last_two = [&] {
      totals[totals.size() - 2] = combine(totals[totals.size() - 2], totals.back());
      totals.pop_back();
    };
    uint64_t slices = 0;
    const auto add_slice = [&](const Box& slice) {
      Rows rows(values, slice, window, combine);
      rows.reduce();
      totals.push_back(rows.tail(window));
      for (int carries = std::countr_one(slices++); carries > 0; --carries) merge_last_two();
    };
    each_window(over, add_slice, window_limit / count_of(window));
    while (totals.size() > 1) merge_last_two();
    for (size_t member = 0; member < tables.size(); ++member) {
      const Numbers part = totals[0][member].elements(window);
      tables[member].insert(tables[member].end(), part.begin(), part.end());
    }
  });
  std::vector<Value> results;
  results.reserve(tables.size());
  for (Numbers& table : tables) results.emplace_back(kept, std::move(table));
  return results;
}

std::vector<Value> scan(const std::vector<Value>& values, const Extent& along, const Combine& combine) {
  const Box kept = apart(box_of(values), {along});
  Rows rows(values, {along}, kept, combine);
  rows.scan();
  return rows.tail(joined({along}, kept));
}

}  // namespace tilec::interpreter
