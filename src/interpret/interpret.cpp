// Runs statements, and shares the runs of a `parallel` block among threads.
#include "interpret/interpret.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstdio>
#include <limits>
#include <thread>
#include <unordered_set>

#include "interpret/frame.h"

namespace tilec::interpreter {
namespace {

/// With the digits that a device prints, which tell any two values apart.
std::string shown(Scalar type, Number value) {
  if (is_float(type)) return text("{:.{}g}", value.f, type == Scalar::f64 ? 17 : 9);
  return is_signed(type) ? std::to_string(value.i) : std::to_string(static_cast<uint64_t>(value.i));
}

/// The stores whose indices vary along an axis with data from memory.
std::unordered_set<const Store*> find_scatters(const Block& body) {
  std::unordered_set<Symbol> from_memory;
  const auto is_from_memory = [&](const Expr& expr) {
    return any_node(expr, [&](const Expr& node) {
      return node->op == Op::ref ? from_memory.contains(node->symbol()) : node->op == Op::load && !node->axes.empty();
    });
  };
  std::unordered_set<const Store*> scatters;
  each_stmt(body, [&](const Stmt& stmt) {
    if (const auto* store = stmt.as<Store>(); store && std::ranges::any_of(store->indices, is_from_memory)) {
      scatters.insert(store);
    }
    if (const auto* let = stmt.as<Let>(); let && is_from_memory(let->value)) from_memory.insert(let->symbol);
    if (const auto* set = stmt.as<Assign>(); set && is_from_memory(set->value)) from_memory.insert(set->symbol);
    if (const auto* fold = stmt.as<Fold>(); fold && std::ranges::any_of(fold->values, is_from_memory)) {
      from_memory.insert(fold->results.begin(), fold->results.end());
    }
  });
  return scatters;
}

/// Whether the order of a block's runs would show. They then go in order, so that results can be repeated.
bool order_shows(const Block& body, const std::unordered_set<const Store*>& scatters) {
  bool shows = false;
  each_stmt(body, [&](const Stmt& stmt) {
    const auto* atomic = stmt.as<Atomic>();
    shows |=
        stmt.as<Print>() || scatters.contains(stmt.as<Store>()) || (atomic && atomic->tensor->role != Role::on_chip);
  });
  return shows;
}

/// A range with its bounds and its run length known.
struct Runs {
  int64_t lo, hi, length, count;
};

/// Hands out the numbers of a block's runs in order, and keeps the failure of the earliest.
class Dispenser {
 public:
  int64_t take() { return next_++; }
  bool has_failed_before(int64_t run) const { return failed_run_ < run; }

  void fail(int64_t run) {
    const std::scoped_lock lock(mutex_);
    if (run >= failed_run_) return;
    failed_run_ = run;
    failure_ = std::current_exception();
  }

  void throw_failure() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  std::atomic<int64_t> next_ = 0;
  std::atomic<int64_t> failed_run_ = std::numeric_limits<int64_t>::max();
  std::exception_ptr failure_;
  std::mutex mutex_;
};

/// A thread's place in a `parallel` block. Each thread walks all of the ranges, and performs the runs that it took.
struct Walker {
  const Parallel& parallel;
  Dispenser& dispenser;
  int64_t taken;
  int64_t reached = 0;
};

class Interpreter {
 public:
  Interpreter(const Kernel& kernel, const InterpretOptions& options)
      : kernel_(kernel), options_(options), scatters_(find_scatters(kernel.body)) {}

  void launch(const Values& arguments) {
    for (const auto& [symbol, value] : arguments) frame_.bind(symbol, Value(value));
    if (kernel_.cores) frame_.bind(kernel_.cores, Value({.i = options_.cores}));
    run(kernel_.signature);
    for (const Argument& argument : kernel_.arguments) {
      if (argument.tensor) tensors_.push_back(argument.tensor);
    }
    for (const Tensor& tensor : tensors_) declare(tensor, placement_of(*tensor));
    for (const Tensor& tensor : tensors_) {
      for (const Tensor& other : tensors_) frame_.buffer_of(tensor).beware_of(frame_.buffer_of(other));
    }
    run(kernel_.body);
    fill_outputs();
    for (const Tensor& tensor : tensors_) frame_.buffer_of(tensor).require_all_written();
  }

 private:
  // ---- Tensors

  Placement placement_of(const TensorInfo& tensor) const {
    Placement placement = {.base = std::bit_cast<std::byte*>(frame_.value_of(tensor.address).scalar().i)};
    for (const Symbol& extent : tensor.extents) placement.extents.push_back(frame_.value_of(extent).scalar().i);
    for (const Symbol& stride : tensor.strides) placement.strides.push_back(frame_.value_of(stride).scalar().i);
    return placement;
  }

  void declare(const Tensor& tensor, const std::optional<Placement>& placement) {
    std::vector<int64_t> shape;
    for (const Expr& size : tensor->shape) shape.push_back(std::max<int64_t>(0, frame_.integer_of(size)));
    frame_.bind(tensor, std::make_shared<Buffer>(tensor, std::move(shape), placement, options_.find_mistakes));
  }

  void fill(const Tensor& tensor) {
    Buffer& buffer = frame_.buffer_of(tensor);
    if (tensor->pad) buffer.fill_padding(frame_.evaluate(tensor->pad).scalar());
    if (tensor->fill) buffer.fill(frame_.evaluate(tensor->fill).scalar());
  }

  /// As late as can be, so that a launch that is refused changes nothing.
  void fill_outputs() {
    if (std::exchange(outputs_are_filled_, true)) return;
    for (const Tensor& tensor : tensors_) fill(tensor);
  }

  // ---- Statements

  void run(const Block& block) {
    for (const Stmt& stmt : block) {
      try {
        std::visit([&](const auto& node) { perform(node, stmt.where); }, stmt.node);
      } catch (const std::bad_alloc&) {
        throw out_of_memory(stmt);
      } catch (const std::length_error&) {
        throw out_of_memory(stmt);
      }
      if (is_breaking_) return;
    }
  }

  static Error out_of_memory(const Stmt& stmt) { return {stmt.where, "there is not enough memory to interpret this"}; }

  template <class Node>
  void perform(const Node& /*node*/, const Span& where) {
    throw InternalError("line {}: the interpreter met a statement that is not of the checked form", where.line);
  }

  // A variable is held: left as a recipe, it would grow by one step with each trip of a loop.
  void perform(const Let& let, const Span& where) {
    const Value value = frame_.evaluate(let.value, where);
    frame_.bind(let.symbol, let.symbol->is_mutable ? value.held() : value);
  }

  void perform(const Assign& assign, const Span& /*where*/) {
    frame_.bind(assign.symbol, frame_.evaluate(assign.value).held());
  }

  void perform(const Fold& fold, const Span& /*where*/) { frame_.fold(fold); }

  void perform(const Store& store, const Span& where) {
    const std::vector<Value> indices = frame_.evaluate(store.indices);
    const Value value = frame_.evaluate(store.value);
    const Value mask = mask_of(store.mask);
    each_window(frame_.box_of(axes_of(store.indices)), [&](const Box& window) {
      frame_.buffer_of(store.tensor)
          .store({where, frame_.run(), window, indices, mask}, value, scatters_.contains(&store));
    });
  }

  void perform(const Atomic& atomic, const Span& where) {
    const std::vector<Value> indices = frame_.evaluate(atomic.indices);
    const Value value = frame_.evaluate(atomic.value);
    const Value expected = atomic.expected ? frame_.evaluate(atomic.expected) : Value();
    const Value mask = mask_of(atomic.mask);
    const Value old = Value::computed(frame_.box_of(axes_of(atomic.indices)), [&](const Box& window) {
                        return frame_.buffer_of(atomic.tensor)
                            .update({where, frame_.run(), window, indices, mask}, atomic.op, value, expected);
                      }).held();
    if (atomic.old) frame_.bind(atomic.old, old);
  }

  Value mask_of(const Expr& mask) const { return mask ? frame_.evaluate(mask) : Value({.i = 1}); }

  void perform(const Check& check, const Span& where) {
    const Value condition = frame_.evaluate(check.condition);
    Box box = frame_.box_of(check.axes);
    // Where the condition does not vary along an axis, that axis's first element speaks for all.
    for (Extent& extent : box) {
      if (shared({extent}, condition.box()).empty()) extent.size = std::min<int64_t>(extent.size, 1);
    }
    each_window(box, [&](const Box& window) {
      const Numbers holds = condition.elements(window);
      const auto failed = std::ranges::find_if(holds, [](Number truth) { return truth.i == 0; });
      if (failed != holds.end()) fail(check, where, coordinates(window, failed - holds.begin()));
    });
  }

  [[noreturn]] void fail(const Check& check, const Span& where, const std::vector<std::string>& element) const {
    std::string message = check.message;
    size_t at = 0;
    for (const Expr& expr : check.shown) {
      at = message.find("{}", at);
      if (at == std::string::npos || !expr->axes.empty()) break;
      message.replace(at, 2, shown(expr->type, frame_.evaluate(expr).scalar()));
    }
    std::vector<std::string> place;
    for (const Symbol& index : indices_) place.push_back(text("{}={}", index->name, frame_.value_of(index).scalar().i));
    place.insert(place.end(), element.begin(), element.end());
    throw place.empty() ? Error(where, "{}", message) : Error(where, "{} (at {})", message, join(place));
  }

  void perform(const Print& print, const Span& /*where*/) {
    const std::vector<Value> values = frame_.evaluate(print.values);
    each_window(frame_.box_of(axes_of(print.values)), [&](const Box& window) {
      std::vector<Numbers> columns;
      for (const Value& value : values) columns.push_back(value.elements(window));
      for (int64_t element = 0; element < count_of(window); ++element) {
        std::string line = print.label;
        if (!window.empty()) line += text(" [{}]", join(coordinates(window, element)));
        for (size_t i = 0; i < values.size(); ++i) line += " " + shown(print.values[i]->type, columns[i][element]);
        if (options_.print) {
          options_.print(line);
        } else {
          std::puts(line.c_str());
        }
      }
    });
  }

  void perform(const If& branch, const Span& /*where*/) {
    run(frame_.integer_of(branch.condition) != 0 ? branch.then : branch.otherwise);
  }

  void perform(const While& loop, const Span& /*where*/) {
    while (!std::exchange(is_breaking_, false)) run(loop.body);
  }

  void perform(const Break& /*node*/, const Span& /*where*/) { is_breaking_ = true; }

  void perform(const For& loop, const Span& /*where*/) {
    const Runs runs = runs_of(loop.range);
    for (int64_t i = 0; i < runs.count && !is_breaking_; ++i) within(loop.range, runs, i, [&] { run(loop.body); });
    is_breaking_ = false;
  }

  void perform(const WholeAxis& whole, const Span& /*where*/) {
    frame_.bind(whole.axis, frame_.integer_of(whole.lo), frame_.integer_of(whole.hi));
  }

  void perform(const Temp& temp, const Span& /*where*/) {
    declare(temp.tensor, std::nullopt);
    fill(temp.tensor);
  }

  // ---- Ranges

  int64_t run_length(const Range& range, uint64_t size) const {
    if (!range.axis) return 1;
    if (range.tile > 0) return range.tile;
    // Longer runs of a very long range spread the cost of walking the statements.
    auto length = static_cast<int64_t>(std::clamp<uint64_t>(std::bit_floor(size / 1024), 64, 1024));
    for (const Knob& knob : options_.knobs) {
      if (knob.block != block_ || knob.subject != range.name() || knob.name != "tile") continue;
      if (knob.number < 1) throw Error(knob.where, "'{}.tile' must be a positive integer", knob.subject);
      length = knob.number;
    }
    return length;
  }

  Runs runs_of(const Range& range) const {
    const int64_t lo = frame_.integer_of(range.lo);
    const int64_t hi = std::max(lo, frame_.integer_of(range.hi));
    const uint64_t size = std::min<uint64_t>(static_cast<uint64_t>(hi) - lo, std::numeric_limits<int64_t>::max());
    const int64_t length = run_length(range, size);
    return {lo, hi, length, static_cast<int64_t>((size + length - 1) / length)};
  }

  /// Acts with the range's variable bound to one of its runs.
  template <class Action>
  void within(const Range& range, const Runs& runs, int64_t number, Action action) {
    const int64_t start = runs.lo + (range.reverse ? runs.count - 1 - number : number) * runs.length;
    if (range.axis) {
      frame_.bind(range.axis, start, start + std::min(runs.length, runs.hi - start));
      action();
      return;
    }
    frame_.bind(range.index, Value({.i = start}));
    indices_.push_back(range.index);
    action();
    indices_.pop_back();
  }

  // ---- Parallel blocks

  void perform(const Parallel& parallel, const Span& /*where*/) {
    fill_outputs();
    block_ = parallel.number;
    Dispenser dispenser;
    const auto work = [&] { Interpreter(*this).take_runs(parallel, dispenser); };
    {
      const bool is_serial = parallel.levels.empty() || order_shows(parallel.body, scatters_);
      std::vector<std::jthread> helpers;
      for (unsigned left = is_serial ? 1 : std::thread::hardware_concurrency(); left > 1; --left)
        helpers.emplace_back(work);
      work();
    }
    dispenser.throw_failure();
    frame_.synchronize();
  }

  void take_runs(const Parallel& parallel, Dispenser& dispenser) {
    Walker walker = {parallel, dispenser, dispenser.take()};
    try {
      walk(walker, 0);
    } catch (...) {
      dispenser.fail(walker.reached);
    }
  }

  void walk(Walker& walker, size_t depth) {
    const std::vector<Parallel::Level>& levels = walker.parallel.levels;
    if (depth == levels.size()) {
      frame_.start_run(walker.taken + 1);
      run(walker.parallel.body);
      frame_.start_run(0);  // what a range reads, it reads for many runs
      walker.taken = walker.dispenser.take();
      return;
    }
    run(levels[depth].before);
    const Range& range = levels[depth].range;
    const Runs runs = runs_of(range);
    const auto enter = [&](int64_t number) { within(range, runs, number, [&] { walk(walker, depth + 1); }); };
    const auto goes_on = [&] { return !walker.dispenser.has_failed_before(walker.reached); };
    if (depth + 1 < levels.size()) {
      for (int64_t number = 0; number < runs.count && goes_on(); ++number) enter(number);
      return;
    }
    const int64_t first = walker.reached;
    while (walker.taken - first < runs.count) {
      walker.reached = walker.taken;
      if (!goes_on()) return;
      enter(walker.taken - first);
    }
    walker.reached = first + runs.count;
  }

  const Kernel& kernel_;
  const InterpretOptions& options_;
  std::unordered_set<const Store*> scatters_;
  std::vector<Tensor> tensors_;  // the arguments
  Frame frame_;
  std::vector<Symbol> indices_;  // of the scalar ranges around the current statement
  int block_ = 0;
  bool outputs_are_filled_ = false;
  bool is_breaking_ = false;
};

}  // namespace
}  // namespace tilec::interpreter

void tilec::interpret(const Kernel& checked, const Values& arguments, const InterpretOptions& options) {
  interpreter::Interpreter(checked, options).launch(arguments);
}
