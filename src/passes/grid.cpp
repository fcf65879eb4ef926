// The runs are numbered, and a block takes one number, or every so-manyth if it is persistent.
//
// Where a range's length depends on earlier variables, every block walks those in order, and takes its share of the
// runs that each of their values brings:
//
//     var next = block;
//     for e in E { count = ...; for work in next..count step blocks { ... }  next = what is left over past count; }
#include "passes/grid.h"

#include <algorithm>
#include <numeric>

namespace tilec {

int64_t run_length(const Range& range, const BlockSchedule& schedule) {
  return range.axis ? schedule.axes.at(range.axis).tile : 1;
}

namespace {

/// Blocks that are not specialised are small enough to share a core.
constexpr int kPersistentBlocksPerCore = 4;

// Wherever a run exists, its number is not negative and every count is positive.
Expr over(const Expr& number, const Expr& count) { return make(Op::div, {number, count}, true); }
Expr within(const Expr& number, const Expr& count) { return make(Op::mod, {number, count}, true); }

class GridBuilder {
 public:
  GridBuilder(const Parallel& parallel, const Span& where, const Context& context, Bounds& bounds, HostValues& host,
              const GridClient& client)
      : parallel_(parallel),
        where_(where),
        context_(context),
        schedule_(context.schedule.at(parallel.number)),
        bounds_(bounds),
        host_(host),
        client_(client) {}

  Launch build(const Symbol& cores) {
    Launch launch{.warps = schedule_.warps, .number = parallel_.number, .block = make_symbol("block", Scalar::index)};
    if (schedule_.cluster_axis) launch.cluster = schedule_.axes.at(schedule_.cluster_axis).size;
    const bool walks = count_runs();
    const Expr resident = ref(cores) * (schedule_.specialize ? 1 : kPersistentBlocksPerCore);
    if (walks) {
      blocks_ = launch.blocks = host_.named("blocks", resident, where_);
      const Symbol next = make_symbol("next", Scalar::index, {}, true);
      launch.body.emplace_back(Let{next, ref(launch.block)}, where_);
      walk(0, next, launch.body);
      return launch;
    }
    const Expr count = host_.named("runs", product(0, runs_.size()), where_);
    const Expr most =
        integer(std::min<int64_t>(context_.target.max_blocks, Facts::kSmall) / launch.cluster * launch.cluster);
    const Expr period = launch.cluster > 1 ? nullptr : period_of_lengths();
    if (!schedule_.persistent && context_.facts.holds(at_most(count, most))) {
      launch.blocks = count;
      Expr work = ref(launch.block);
      if (period) work = with_sorted_end(work, work, count - resident, period, count, launch.body);
      run(work, launch.body);
      return launch;
    }
    blocks_ = launch.blocks = host_.named("blocks", minimum(count, schedule_.persistent ? resident : most), where_);
    launch.body.push_back(period ? deal_evenly(ref(launch.block), count, period) : deal(ref(launch.block), count));
    return launch;
  }

 private:
  Expr runs_of(const Range& range, const Expr& lo, const Expr& hi) {
    return bounds_.simplified(cdiv(maximum(hi - lo, integer(0)), integer(run_length(range, schedule_))));
  }

  /// Counts the runs that the host can count. Returns whether some are left, which makes earlier variables walked.
  bool count_runs() {
    Substitution values;
    bool walks = false;
    for (const Parallel::Level& level : parallel_.levels) {
      for (const Stmt& stmt : level.before) {
        const auto* let = stmt.as<Let>();
        if (let != nullptr && is_stable(let->value) && let->value->size < 64)
          values[let->symbol] = substitute(let->value, values);
      }
      const auto bound = [&](const Expr& end) { return host_.named("bound", substitute(end, values), where_); };
      const Expr lo = bound(level.range.lo);
      const Expr runs = runs_of(level.range, lo, bound(level.range.hi));
      if (!context_.facts.knows(runs)) walks = true, first_dealt_ = runs_.size();
      runs_.push_back(host_.named(level.range.name() + "_runs", runs, where_));
    }
    has_entered_first_ = walks;
    return walks;
  }

  Expr product(size_t from, size_t to) const {
    Expr count = integer(1);
    for (size_t i = from; i < to; ++i) count = count * runs_[i];
    return count;
  }

  /// Whether the variable is an axis, and a test holds for the length of any of the block's loops.
  bool any_trip_count(const Range& range, const std::function<bool(const Linear&)>& test) const {
    return range.axis && any_stmt(parallel_.body, [&](const Stmt& stmt) {
             const auto* loop = stmt.as<For>();
             return loop != nullptr && test(Linear(loop->range.hi - loop->range.lo));
           });
  }

  bool grows_trip_counts(const Range& range) const {
    return any_trip_count(range, [&](const Linear& length) {
      return length.factor_of(ref(range.axis->start)) + length.factor_of(ref(range.axis->stop)) > 0;
    });
  }

  bool varies_trip_counts(const Range& range) const {
    return any_trip_count(range, [&](const Linear& length) {
      const Expr rest = length.without(ref(range.axis->start)).without(ref(range.axis->stop)).expr();
      return length.factor_of(ref(range.axis->start)) + length.factor_of(ref(range.axis->stop)) != 0 ||
             mentions(rest, range.axis->start) || mentions(rest, range.axis->stop);
    });
  }

  void walk(size_t depth, const Symbol& next, Block& out) {
    const Parallel::Level& level = parallel_.levels[depth];
    client_.convert_block(level.before, out);
    const Expr runs = runs_of(level.range, client_.convert(level.range.lo), client_.convert(level.range.hi));
    runs_[depth] = let_of(level.range.name() + "_runs", runs, where_, out);
    bounds_.learn(out.back());
    if (depth < first_dealt_) {
      Loop loop{make_symbol(level.range.name() + "_run", Scalar::index),
                integer(0),
                runs_[depth],
                integer(1),
                {},
                1,
                0,
                true};
      bounds_.learn(Stmt(loop));
      client_.enter(level.range, ref(loop.index), loop.body);
      walk(depth + 1, next, loop.body);
      out.emplace_back(std::move(loop), where_);
      return;
    }
    const Expr count = let_of("runs", product(depth, runs_.size()), where_, out);
    const Expr first = let_of("first", maximum(ref(next), integer(0)), where_, out);
    out.push_back(deal(first, count));
    out.emplace_back(Assign{next, (first - count) % blocks_}, where_);
  }

  Stmt deal(const Expr& first, const Expr& count) {
    Loop loop{make_symbol("work", Scalar::index), first, count, blocks_, {}, 1, 0, true};
    run(ref(loop.index), loop.body);
    return {std::move(loop), where_};
  }

  /// Where runs differ in length: how many there are from a longest one to the next. Otherwise null.
  Expr period_of_lengths() {
    Expr period;
    for (const size_t level : walking_order()) {
      if (period || varies_trip_counts(parallel_.levels[level].range))
        period = period ? period * runs_[level] : runs_[level];
    }
    return period ? host_.named("period", maximum(period, integer(1)), where_) : nullptr;
  }

  /// The first run of the first period that does not start before `from`.
  Expr period_from(const Expr& from, const Expr& period) {
    return host_.named("unsorted", cdiv(maximum(from, integer(0)), period) * period, where_);
  }

  /// The run that is started in some place: the `early` one, but for the periods past `from`, whose runs go longest
  /// first. Neighbours share more in the cache, but only short runs at the end let all blocks finish together.
  Expr with_sorted_end(const Expr& place, const Expr& early, const Expr& from, const Expr& period, const Expr& count,
                       Block& out) {
    const Expr first = period_from(from, period);
    const Expr periods = host_.named("periods", maximum((count - first) / period, integer(1)), where_);
    const Expr late = maximum(place - first, integer(0));
    const Expr work = select(less(place, first), early, first + within(late, periods) * period + over(late, periods));
    const Symbol named = make_symbol("work", Scalar::index, {}, false, true);
    out.emplace_back(Let{named, maximum(minimum(work, count - 1), integer(0))}, where_);
    return ref(named);
  }

  /// Runs that are as far from either end make pairs of one length, and a block takes a pair in every two rounds. The
  /// last rounds are sorted, and dealt to and fro.
  Stmt deal_evenly(const Expr& block, const Expr& count, const Expr& period) {
    const Expr pairs =
        host_.named("pairs", maximum(count / maximum(blocks_ * 2, integer(1)) - 1, integer(0)) * blocks_, where_);
    Loop rounds{make_symbol("dealt", Scalar::index), integer(0), count, blocks_, {}, 1, 0, true};
    const Expr round = let_of("round", over(ref(rounds.index), blocks_), where_, rounds.body);
    const Expr is_even = equals(round % 2, integer(0));
    const Expr seat = select(is_even, block, maximum(blocks_ - 1 - block, integer(0)));
    const Expr place = let_of("place", ref(rounds.index) + seat, where_, rounds.body);
    If inside{less(place, count), {}, {}};
    const Expr pair = minimum(round / 2 * blocks_, pairs) + block;
    const Expr paired = select(is_even, pair, period_from(pairs * 2, period) - 1 - pair);
    const Expr early = select(less(place, pairs * 2), paired, place - pairs);
    run(with_sorted_end(place, early, pairs * 2, period, count, inside.then), inside.then);
    rounds.body.emplace_back(std::move(inside), where_);
    return {std::move(rounds), where_};
  }

  /// The dealt variables, slowest first.
  std::vector<size_t> walking_order() const {
    std::vector<size_t> order(runs_.size() - first_dealt_);
    std::iota(order.begin(), order.end(), first_dealt_);
    const auto rank = [&](size_t level) {
      // The blocks of a cluster are neighbours.
      if (schedule_.cluster_axis && level + 1 == runs_.size()) return std::ssize(schedule_.order);
      const auto found =
          std::find(schedule_.order.begin(), schedule_.order.end(), parallel_.levels[level].range.name());
      return found == schedule_.order.end() ? -1 : found - schedule_.order.begin();
    };
    std::stable_sort(order.begin(), order.end(), [&](size_t a, size_t b) { return rank(a) < rank(b); });
    return order;
  }

  /// Splits a run's number into one for each variable. Remainders that change nothing show each one's range.
  std::vector<Expr> decode(Expr work, Block& out) {
    std::vector<size_t> order = walking_order();
    std::vector<Expr> numbers(runs_.size());
    if (order.size() == 1) numbers[order[0]] = work;
    if (order.size() <= 1) return numbers;
    if (schedule_.group > 1 && !schedule_.cluster_axis) {
      // Down a band of `group` rows before stepping sideways, so that what runs share is still in the cache.
      const size_t row = order[order.size() - 2];
      const size_t column = order.back();
      order.resize(order.size() - 2);
      const Expr plane = host_.named("plane", runs_[row] * runs_[column], where_);
      const Expr band = host_.named("band", runs_[column] * schedule_.group, where_);
      const Expr place = order.empty() ? work : let_of("place", within(work, plane), where_, out);
      const Expr top = let_of("band_top", within(over(place, band), runs_[row]) * schedule_.group, where_, out);
      const Expr height =
          let_of("band_height", maximum(minimum(runs_[row] - top, integer(schedule_.group)), integer(1)), where_, out);
      numbers[row] = within(top + within(within(place, band), height), runs_[row]);
      numbers[column] = within(over(within(place, band), height), runs_[column]);
      work = over(work, plane);
    }
    for (auto level = order.rbegin(); level != order.rend(); ++level) {
      numbers[*level] = within(work, runs_[*level]);
      work = over(work, runs_[*level]);
    }
    return numbers;
  }

  void run(const Expr& work, Block& out) {
    const std::vector<Expr> numbers = decode(work, out);
    for (size_t i = first_dealt_; i < runs_.size(); ++i) {
      const Parallel::Level& level = parallel_.levels[i];
      if (i != first_dealt_ || !has_entered_first_) client_.convert_block(level.before, out);
      // The longest runs go first, so that the last to finish are short.
      const bool runs_back = level.range.reverse || grows_trip_counts(level.range);
      const Expr number = runs_back ? maximum(runs_[i] - 1 - numbers[i], integer(0)) : numbers[i];
      client_.enter(level.range, number, out);
    }
    client_.convert_block(parallel_.body, out);
  }

  const Parallel& parallel_;
  const Span& where_;
  const Context& context_;
  const BlockSchedule& schedule_;
  Bounds& bounds_;
  HostValues& host_;
  const GridClient& client_;
  std::vector<Expr> runs_;  // of each variable
  size_t first_dealt_ = 0;
  bool has_entered_first_ = false;
  Expr blocks_;
};

}  // namespace

Launch build_grid(const Parallel& parallel, const Span& where, const Symbol& cores, const Context& context,
                  Bounds& bounds, HostValues& host, const GridClient& client) {
  return GridBuilder(parallel, where, context, bounds, host, client).build(cores);
}

}  // namespace tilec
