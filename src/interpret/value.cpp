#include "interpret/value.h"

#include <algorithm>
#include <limits>

namespace tilec::interpreter {
namespace {

bool has_axis(const Box& box, const AxisInfo* axis) { return std::ranges::find(box, axis, &Extent::axis) != box.end(); }

void cut(Box& window, size_t dimension, const std::function<void(const Box&)>& action, int64_t limit) {
  if (count_of(window) <= limit) return action(window);
  const Extent whole = window[dimension];
  Extent& part = window[dimension];
  part.size = 1;
  const int64_t step = std::max<int64_t>(1, limit / count_of(window));
  for (int64_t done = 0; done < whole.size; done += part.size) {
    part.begin = whole.begin + done;
    part.size = std::min(step, whole.size - done);
    cut(window, dimension + 1, action, limit);
  }
  part = whole;
}

Numbers compute(const Box& box, const Value::Recipe& recipe) {
  const int64_t count = count_of(box);
  if (count > 0 && count <= window_limit) return recipe(box);
  Numbers all;
  all.reserve(count);
  each_window(box, [&](const Box& window) {
    const Numbers part = recipe(window);
    all.insert(all.end(), part.begin(), part.end());
  });
  return all;
}

struct Walk {
  int64_t size, stride;
};

Number* copy_strided(const Number* from, const Walk* walk, const Walk* end, Number* to) {
  const auto [size, stride] = *walk;
  if (walk + 1 == end) {
    for (int64_t i = 0; i < size; ++i) to[i] = from[i * stride];
    return to + size;
  }
  for (int64_t i = 0; i < size; ++i) to = copy_strided(from + i * stride, walk + 1, end, to);
  return to;
}

/// Slices, transposes and broadcasts at once.
Numbers rearranged(const Box& box, const Numbers& elements, const Box& window) {
  Numbers result(count_of(window));
  if (result.empty()) return result;
  std::vector<Walk> walks;
  walks.reserve(window.size());
  const Number* first = elements.data();
  for (const Extent& wanted : window) {
    int64_t stride = 0;
    for (const Extent& extent : box) stride = extent.axis == wanted.axis ? 1 : stride * extent.size;
    if (stride != 0) first += stride * (wanted.begin - std::ranges::find(box, wanted.axis, &Extent::axis)->begin);
    walks.push_back({wanted.size, stride});
  }
  copy_strided(first, walks.data(), walks.data() + walks.size(), result.data());
  return result;
}

}  // namespace

int64_t saturating_product(int64_t a, int64_t b) {
  int64_t product = 0;
  return __builtin_mul_overflow(a, b, &product) ? std::numeric_limits<int64_t>::max() : product;
}

int64_t count_of(const Box& box) {
  int64_t count = 1;
  for (const Extent& extent : box) count = saturating_product(count, extent.size);
  return count;
}

Box joined(Box box, const Box& more) {
  for (const Extent& extent : more) {
    if (!has_axis(box, extent.axis)) box.push_back(extent);
  }
  return box;
}

Box shared(const Box& box, const Box& other) { return apart(box, apart(box, other)); }

Box apart(const Box& box, const Box& other) {
  Box result = box;
  std::erase_if(result, [&](const Extent& extent) { return has_axis(other, extent.axis); });
  return result;
}

std::vector<std::string> coordinates(const Box& box, int64_t position) {
  std::vector<std::string> parts(box.size());
  for (size_t i = box.size(); i-- > 0; position /= box[i].size) {
    parts[i] = text("{}={}", box[i].axis->name, box[i].begin + position % box[i].size);
  }
  return parts;
}

void each_window(const Box& box, const std::function<void(const Box&)>& action, int64_t limit) {
  if (count_of(box) == 0) return;
  Box window = box;
  cut(window, 0, action, std::max<int64_t>(limit, 1));
}

struct Value::Tile {
  Box box;
  Numbers elements;
  Recipe recipe;  // stands in for the elements
  Value latest;   // the recipe's last window, so that a value with several users is computed once
};

Value::Value(Box box, Numbers elements) {
  if (box.empty()) {
    scalar_ = elements[0];
  } else {
    tile_ = std::make_shared<Tile>(Tile{std::move(box), std::move(elements)});
  }
}

Value Value::computed(Box box, Recipe recipe) {
  if (count_of(box) <= window_limit) {
    Numbers elements = compute(box, recipe);
    return {std::move(box), std::move(elements)};
  }
  Value value(std::move(box), {});
  value.tile_->recipe = std::move(recipe);
  return value;
}

const Box& Value::box() const {
  static const Box none;
  return tile_ ? tile_->box : none;
}

Value Value::over(const Box& window) const {
  if (!tile_) return *this;
  if (!tile_->recipe) {
    return window == tile_->box ? *this : Value(window, rearranged(tile_->box, tile_->elements, window));
  }
  const Box own = shared(window, tile_->box);
  if (tile_->latest.box() != own) tile_->latest = Value(own, compute(own, tile_->recipe));
  return tile_->latest.over(window);
}

Series Value::series() const& { return tile_ ? Series{tile_->elements.data(), 1} : Series{&scalar_, 0}; }

Numbers Value::elements(const Box& window) const {
  return tile_ ? over(window).tile_->elements : Numbers(count_of(window), scalar_);
}

}  // namespace tilec::interpreter
