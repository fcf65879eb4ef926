// Prices a block that has dots.
//
// A core's units work side by side, so a run takes about as long as the busiest of them, and somewhat longer where
// another comes close. Whole runs are dealt to cores, and the card's memory bounds them all. Times are in nanoseconds.
#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <numeric>

#include "passes/passes.h"
#include "schedule/pricer.h"
#include "target/matrix.h"

namespace tilec {
namespace {

// Fitted on an H100, together with its Rates.
// How little things that work side by side delay each other: see `contended`.
constexpr double kUnitsApart = 3.8;    // a core's units
constexpr double kMemoryApart = 3.6;   // the cores and memory
constexpr double kDecodedApart = 1.9;  // likewise, where the cores decode an operand
// Waits:
constexpr double kTripGap = 80;           // in which one group of warps leaves the matrix units idle
constexpr double kCovering = 0.73;        // of the other groups' products, that fill it
constexpr double kCoveredGap = 3.8;       // that each trip loses all the same
constexpr double kChainedGap = 130;       // likewise, where one product feeds another
constexpr double kRunStart = 210;         // for each run
constexpr double kChainedStart = 150;     // likewise
constexpr double kEnds = 0.29;            // trips that a core's pipeline takes to fill and drain
constexpr double kChainedEnds = 1.18;     // likewise
constexpr double kChainedRunEnds = 0.75;  // and further in each run
constexpr double kRefilling = 0.51;       // of the time to fetch a stage, which adds to its latency
constexpr double kUnevenTail = 0.36;      // of a run, where runs differ in length
constexpr double kGuessedTail = 1.03;     // runs, where only the device can count them
// Arithmetic:
constexpr double kEdgeArithmetic = 0.6;      // outside the loops, against its price within them
constexpr double kDecoding = 0.27;           // likewise, as decoding works on pairs
constexpr double kExposedArithmetic = 0.29;  // the part that does not hide under products; twice that with one group
constexpr double kArithmeticInTurn = 0.48;   // likewise, with too few registers to overlap them
constexpr double kCrowdedExposure = 0.16;    // of either, with four groups
constexpr double kWithoutOverlap = 0.034;    // of the products' time, with too few registers to put stores off
constexpr double kExposedFragments = 0.5;    // of the time to read the operands of synchronous products
// Loads:
constexpr double kMostBrought = 170;           // bytes that TMA can bring one core, however idle the others are
constexpr double kDriftedCache = 0.954;        // its speed, once blocks no longer ask for the same lines at once
constexpr double kStraddling = 0.78;           // further requests, for each row that straddles lines
constexpr double kSplitSectors = 1.16;         // and further, if rows start inside sectors
constexpr double kSplitSectorsBrought = 1.12;  // which slows TMA by as much
constexpr double kPairedStraddling = 0.16;     // of those requests, where a pair of blocks shares them
constexpr double kNarrowLoads = 1.03;          // the cost of each further request for a line
constexpr double kScatteredLoads = 4;          // times their bytes
constexpr double kMissingRows = 3;             // for each line that TMA fills past a tensor's end
constexpr double kFillingShared = 0.26;        // of the time to read a tile, to write it
constexpr double kExposedEdge = 0.39;          // of the loads before a loop
// Stores:
constexpr double kNarrowStores = 0.37;    // the cost of each further request for a line
constexpr double kExposedStores = 0.27;   // of each run's
constexpr double kStoresInTurn = 0.43;    // likewise, with too few registers to put them off
constexpr double kLastStores = 0.11;      // and further of the last one's
constexpr double kStoresToMemory = 0.35;  // that leave the cache while the launch lasts
// Shares that are added to memory's time:
constexpr double kRereading = 0.27;        // for what both halves of the cache must hold
constexpr double kSplitRereading = 0.51;   // and further in a split, whose readers are out of step
constexpr double kStraddledMemory = 0.17;  // for rows that straddle lines
constexpr double kIdleCores = 0.67;        // times the square of the share of the cores that stand idle
constexpr double kMemoryTail = 0.035;      // of the last wave, as memory serves some cores before others
// Sharing between blocks:
constexpr double kPairing = 350;         // once
constexpr double kTrading = 200;         // the least that a cluster takes to combine its sums
constexpr double kTradingGrowth = 0.11;  // of that, for each block past two
constexpr double kTradedSums = 0.804;    // of the time to store as many bytes
constexpr double kFurtherWave = 1600;    // of clusters
constexpr double kMerging = 2700;        // the least for the further launch of a split through scratch
// End of the fitted constants.

constexpr int kStagingBytesPerWarp = 4096;
constexpr int kRowsPerWarp = 16;          // of any matrix instruction, at the least
constexpr double kBandHeight = 16;        // runs that are walked together, and so share an operand in the cache
constexpr double kSynchronousRate = 0.6;  // of a card that has asynchronous products too

/// How a product lies in the warps.
struct Sides {
  size_t row_axis;
  int rows, columns;
  int sharing_columns = 0;  // groups of warps, if the product is asynchronous
  double row_bytes = 1.0 * rows;
  bool has_rows_in_registers;

  Sides(const ProductTask& product, const Tiling& tiling)
      : row_axis(product.rows), rows(tiling.sizes[product.rows]), columns(tiling.sizes[product.columns]) {
    constexpr int kMostKeptBytesPerWarp = 4096;
    row_bytes *= tiling.sizes[product.depth] * bytes_of(product.type);
    has_rows_in_registers =
        product.has_computed_rows || (product.has_lasting_rows && row_bytes <= kMostKeptBytesPerWarp * tiling.warps);
    const MatrixInstruction* instruction = product.instruction;
    if (instruction == nullptr || !instruction->is_asynchronous() || tiling.warps % instruction->warps() != 0) return;
    if (product.may_swap_sides && rows % instruction->rows != 0) std::swap(rows, columns), row_axis = product.columns;
    // Registers have room for one odd factor.
    if (rows % instruction->rows != 0 ||
        (!std::has_single_bit<unsigned>(rows) && !std::has_single_bit<unsigned>(columns)))
      return;
    const int groups = tiling.warps / instruction->warps();
    const int sharing = groups / std::gcd(groups, rows / instruction->rows);
    if (columns % (2 * instruction->columns * sharing) == 0 && (sharing == 1 || std::has_single_bit<unsigned>(columns)))
      sharing_columns = sharing;
  }

  double area() const { return static_cast<double>(rows) * columns; }
};

/// What one run asks of a core's units.
struct Busy {
  double matrix = 0, arithmetic = 0, shared = 0, fetching = 0, storing = 0;
  double requested = 0;  // bytes, of the cache
  double brought = 0;    // bytes, to the core
  double trips = 0;
};

class ProductPricer : Pricer {
 public:
  ProductPricer(const Workload& work, const Lengths& lengths, const Tiling& tiling, const Target& target)
      : Pricer(work, lengths, tiling, target) {
    needs_ = needs_of_products(work, tiling, target);
    pairs_ = tiling.persistent && target.max_cluster > 1 && std::fmod(result_.runs, 2) == 0 &&
             tiling.pairs.value_or(straddles_lines(work, tiling));
    for (const ProductTask& product : work.products) add(product);
    for (const ArithmeticTask& task : work.arithmetic)
      part_of(task).arithmetic += count(task) * elements(task, tiling) * task.operations / rates_.operations;
    for (size_t i = 0; i < work.moves.size(); ++i) add(work.moves[i], lengths.most_elements[i]);
    edge_.arithmetic *= kEdgeArithmetic;
    if (decodes_) loop_.arithmetic *= kDecoding;
    if (tiling.in_cluster) edge_.arithmetic /= tiling.parts, edge_.storing /= tiling.parts;
  }

  Estimate price() {
    const double cores = usable_cores();
    const double each = result_.runs / cores;
    const double queued = queued_runs(each);
    const int resident = resident_blocks();
    result_.waves = each / resident;
    result_.blocks_per_core = static_cast<int>(std::min<double>(resident, std::ceil(each)));

    const double cache = rates_.cache_bytes * (result_.waves > 1 ? kDriftedCache : 1) / std::min(result_.runs, cores);
    const double fetching = contended({loop_.fetching, loop_.requested / cache}, kUnitsApart);
    const double latency = rates_.latency / result_.blocks_per_core;
    const double waiting = (loop_.trips * latency + fetching * kRefilling) / std::max(tiling_.stages - 1, 1);
    // Blocks that share a core wait together.
    const double waits = std::ceil(queued / result_.blocks_per_core) / std::ceil(queued);
    const double starting =
        waits * ((tiling_.persistent ? 0 : rates_.latency) + (is_chained_ ? kChainedStart : kRunStart) + trading()) +
        edge_.matrix + edge_.fetching * kExposedEdge;
    const double looping = contended({contended({computing(), loop_.shared, fetching, waiting}, kUnitsApart),
                                      tiling_.specialize ? loop_.brought / kMostBrought : 0},
                                     2 * kUnitsApart);
    const double ends =
        (is_chained_ ? kChainedEnds / queued + kChainedRunEnds : kEnds / queued) / std::max(loop_.trips, 1.0);
    const double storing = edge_.storing * (needs_.overlaps() ? kExposedStores : kStoresInTurn);
    const double run = contended(
        {looping * (1 + ends) + starting + edge_.arithmetic + storing, edge_.storing + edge_.fetching}, kUnitsApart);

    const double idle = 1 - each / std::ceil(each);
    const double moving =
        felt_bytes_ / rates_.memory_bytes * (1 + kIdleCores * idle * idle) * (1 + kMemoryTail / std::ceil(each));
    const double further = tiling_.in_cluster ? kFurtherWave * (std::ceil(result_.waves) - 1) : 0;
    const double fixed =
        rates_.launch + (tiling_.persistent ? rates_.latency : 0) + (pairs_ ? kPairing : 0) + merging();
    const double busy = contended({queued * run, moving + further + edge_.arithmetic + trading()},
                                  decodes_ ? kDecodedApart : kMemoryApart);
    result_.seconds = 1e-9 * (fixed + edge_.storing * kLastStores + busy);

    using enum Estimate::Bound;
    result_.bound =
        std::max<std::pair<double, Estimate::Bound>>({{fixed, launch},
                                                      {moving, memory},
                                                      {queued * (fetching + edge_.fetching), cache_traffic},
                                                      {queued * (waiting + starting), memory_latency},
                                                      {queued * loop_.shared, shared_memory},
                                                      {queued * (loop_.matrix + edge_.matrix), matrix_units},
                                                      {queued * (loop_.arithmetic + edge_.arithmetic), arithmetic}})
            .second;
    return result_;
  }

 private:
  /// On the busiest core.
  double queued_runs(double each) const {
    if (longest_ > 1) return std::max(each + kUnevenTail, longest_);
    const bool is_guessed = std::ranges::any_of(work_.extents, [](const auto& e) { return e.is_parallel && e.varies; });
    return is_guessed ? std::max(each + kGuessedTail, 1.0) : std::ceil(each);
  }

  /// One run's loops, on the matrix units and the lanes.
  double computing() const {
    // Groups of warps that take turns fill each other's waits. A barrier in each trip holds a block's groups in step.
    const bool is_in_step = is_chained_ && !tiling_.specialize && target_.matrix_loads;
    const double turns = std::max(result_.blocks_per_core * (is_in_step ? 1 : tiling_.warps / 4.0), 1.0);
    const double exposed = needs_.is_asynchronous && needs_.overlaps() ? kExposedArithmetic : kArithmeticInTurn;
    const double alone = turns < 2 ? 2 : is_chained_ && tiling_.warps > 8 ? kCrowdedExposure : 1;
    const bool stores_in_turn = needs_.is_asynchronous && !is_chained_ && !needs_.overlaps();
    return std::max(loop_.matrix, loop_.arithmetic) * (stores_in_turn ? 1 + kWithoutOverlap : 1) +
           std::min(loop_.matrix, loop_.arithmetic) * std::min(exposed * alone, 1.0) +
           (needs_.is_asynchronous ? 0 : loop_.shared * kExposedFragments) +
           std::max(loop_.trips * kTripGap - loop_.matrix * (1 - 1 / turns) * kCovering, 0.0) +
           loop_.trips * (is_chained_ ? kChainedGap : kCoveredGap);
  }

  Busy& part_of(const Task& task) { return task.loops.empty() ? edge_ : loop_; }

  void add(const ProductTask& product) {
    const Sides sides(product, tiling_);
    const MatrixInstruction* instruction = product.instruction;
    const double bytes = bytes_of(instruction != nullptr ? instruction->inputs[0] : product.type);
    const double products = count(product) * elements(product, tiling_);
    double rate = product.type == Scalar::f64 ? rates_.double_products : rates_.half_products * 2 / bytes;
    double read = 0;  // elements of shared memory, for each step along the depth
    if (sides.sharing_columns != 0) {
      const bool is_in_registers = sides.has_rows_in_registers && (product.has_computed_rows || needs_.keeps());
      const int own_rows = is_in_registers ? 0 : instruction->rows;

      read = static_cast<double>(sides.rows) / instruction->rows * (sides.columns + own_rows * sides.sharing_columns);
    } else if (instruction != nullptr) {
      if (instruction->is_asynchronous()) rate *= kSynchronousRate;
      read = product.may_swap_sides ? 2 * std::sqrt(sides.area() * tiling_.warps)
                                    : std::min(tiling_.warps, sides.rows / kRowsPerWarp) * sides.columns;
    } else {
      if (product.type != Scalar::f64) rate = rates_.operations;
      read = 2 * std::sqrt(sides.area() * tiling_.warps * target_.lanes);
    }
    if (needs_.passes_rows) rate /= 2;
    decodes_ |= product.has_decoded_rows;
    is_chained_ |= product.has_computed_rows && !product.has_decoded_rows;
    Busy& busy = part_of(product);
    (instruction != nullptr ? busy.matrix : busy.arithmetic) += products / rate;
    busy.shared += products / sides.area() * read * bytes / rates_.shared_bytes;
    busy.trips = std::max(busy.trips, count(product));
    double useful = distinct(product) * lengths_.scalar_runs;
    for (const size_t loop : product.loops) useful *= has(product.axes, loop) ? 1 : trips_[loop];
    result_.operations += 2 * useful;
  }

  /// The further requests for each line. An operand moves in panels whose width is a power of two.
  double narrowness(const MemoryTask& move) const {
    const int bytes = move.contiguous ? static_cast<int>(tiling_.sizes[*move.contiguous] * move.element_bytes) : 0;
    // A warp has only a few of a product's rows.
    const bool is_across = move.writes && move.contiguous == Sides(work_.products.back(), tiling_).row_axis;
    return static_cast<double>(kLineBytes) / std::clamp(is_across ? 0 : bytes & -bytes, kSectorBytes, kLineBytes) - 1;
  }

  void add(const MemoryTask& move, double most_elements) {
    double sharers = 1;               // runs that meet the same elements
    double missing = 0, present = 1;  // shares of the tile: that TMA fills with zeros, and that it writes at all
    bool is_paired = false;
    for (size_t axis = 0; axis < tiling_.sizes.size() && work_.extents[axis].is_parallel; ++axis) {
      if (has(move.axes, axis)) {
        const double filled = std::min(lengths_.axes[axis] / tiling_.sizes[axis], 1.0);
        const bool is_clipped = tiling_.specialize && work_.uses[axis].may_ignore_overhang() && move.contiguous != axis;
        if (is_clipped && move.is_operand) present *= filled;
        if (!is_clipped) missing = std::max(missing, 1 - filled);
        continue;
      }
      sharers *= trips_[axis];
      is_paired |= pairs_ && axis == 0 && trips_[axis] > 1;
    }
    Busy& busy = part_of(move);
    // What a trip of products loads across its rows, such as their scales, takes a request for each word.
    const bool is_scattered = !move.contiguous && !move.is_operand && !move.writes && !move.loops.empty();
    const double bytes =
        count(move) * elements(move, tiling_) * present * move.element_bytes * (is_scattered ? kScatteredLoads : 1);
    if (move.writes) {
      busy.storing += bytes * (1 + kNarrowStores * narrowness(move)) / rates_.stored_bytes;
    } else {
      const bool splits_sectors = move.straddling > 1 - 1.0 * kSectorBytes / kLineBytes;
      const double straddling =
          (move.straddling * kStraddling + (splits_sectors ? kSplitSectors : 0)) * (is_paired ? kPairedStraddling : 1);
      const double requested = bytes * (1 + kNarrowLoads * narrowness(move)) * (1 + straddling);
      busy.requested += requested;
      busy.brought += bytes * (1 + (splits_sectors ? kSplitSectorsBrought : 0));
      busy.fetching += requested / rates_.fetched_bytes;
      if (tiling_.specialize) busy.fetching += bytes * missing * kMissingRows / kLineBytes;
      if (move.is_operand) busy.shared += bytes * kFillingShared / rates_.shared_bytes;
      busy.trips = std::max(busy.trips, count(move));
    }
    const double total = distinct_bytes(move, most_elements);
    const bool is_read_once = move.writes || move.varies_with_scalars || total < rates_.cache_size / 4;
    const double moved = is_read_once ? total : total * std::max(sharers / kBandHeight, 1.0);
    const double in_both_halves = 1 - std::exp2(1 - std::max(sharers / (is_paired ? 2 : 1), 1.0));
    const double lost =
        in_both_halves * (kRereading + (tiling_.parts > 1 ? kSplitRereading : 0)) + move.straddling * kStraddledMemory;
    result_.bytes += moved;
    felt_bytes_ += move.writes ? total * kStoresToMemory : moved + total * lost;
  }

  double sum_bytes() const {
    double bytes = 0;
    for (const ProductTask& product : work_.products) bytes += 4 * Sides(product, tiling_).area();
    return bytes;
  }

  double trading() const {
    if (!tiling_.in_cluster) return 0;
    return kTrading * (1 + kTradingGrowth * (tiling_.parts - 2)) + kTradedSums * sum_bytes() / rates_.stored_bytes;
  }

  double merging() const {
    if (!tiling_.split || tiling_.in_cluster) return 0;
    return kMerging + sum_bytes() / rates_.stored_bytes + result_.runs * sum_bytes() / rates_.memory_bytes;
  }

  int resident_blocks() const {
    if (tiling_.specialize && (tiling_.persistent || tiling_.warps > 4)) return 1;
    const int threads = (tiling_.warps + (tiling_.specialize ? 1 : 0)) * target_.lanes;
    const auto by_memory =
        static_cast<int>(target_.shared_bytes / (needs_.shared_bytes(tiling_.stages) + needs_.staging_bytes + 1));
    const int by_registers = target_.registers_per_core / threads / needs_.registers;
    return std::max(std::min({by_memory, by_registers, kThreadsPerCore / threads}), 1);
  }

  double felt_bytes_ = 0;  // as memory feels them
  bool pairs_ = false, decodes_ = false;
  bool is_chained_ = false;  // one product feeds another
  Busy loop_, edge_;         // within a run's loops, and before and after them
};

}  // namespace

Needs needs_of_products(const Workload& work, const Tiling& tiling, const Target& target) {
  Needs needs{.fixed_bytes = tiling.kept_bytes};
  const double per_word = 4.0 * tiling.warps * target.lanes;
  double held_bytes = 0;
  double overlap_bytes = 0;
  double due_bytes = 0;
  double kept_bytes = 0;
  for (const ProductTask& product : work.products) {
    const Sides sides(product, tiling);
    const double sums = sides.area() * bytes_of(widened(product.type));
    if (!product.continues)
      held_bytes += product.instruction != nullptr && product.instruction->truncates_sums ? 2 * sums : sums;
    if (sides.has_rows_in_registers) (product.has_decoded_rows ? held_bytes : overlap_bytes) += sides.row_bytes;
    if (sides.has_rows_in_registers && !product.has_decoded_rows)
      (product.has_computed_rows ? due_bytes : kept_bytes) += sides.row_bytes;
    // A result that waits for its turn to be stored is mostly half as wide.
    if (product.may_swap_sides && &product == work.products.data()) overlap_bytes += sums / 2;
    const int rows_of_warps = kRowsPerWarp * tiling.warps;
    needs.passes_rows |=
        product.has_computed_rows && product.instruction != nullptr &&
        (sides.sharing_columns != 0 ? sides.rows != rows_of_warps : sides.rows < rows_of_warps && tiling.warps > 4);
    needs.is_asynchronous &= sides.sharing_columns != 0;
    if (tiling.in_cluster) needs.fixed_bytes += static_cast<int64_t>(sums);
  }
  // Synchronous products need their operands' fragments too, and addresses for the copies.
  const auto words = [&](double bytes) { return static_cast<int>(std::min(bytes / per_word, 1e6)); };
  needs.registers = words(held_bytes) + kSpareRegisters + (needs.is_asynchronous ? 0 : 24);
  // Rows that one of them computes for the next are converted while its sums are still live.
  if (!needs.is_asynchronous && target.matrix_loads) needs.registers += words(due_bytes) / 2;
  needs.registers_to_overlap = needs.registers + words(overlap_bytes);
  needs.due_registers = words(due_bytes);
  needs.kept_registers = words(kept_bytes);
  const int threads = (tiling.warps + (tiling.specialize && tiling.warps > 4 ? 4 : 0)) * target.lanes;
  needs.register_budget = register_budget(
      {.warps = tiling.warps, .threads = threads, .registers = needs.registers_to_overlap - kSpareRegisters}, target);
  // Many warps have few registers. The spare ones do not also hold a long tile's masks, or where unkept rows are.
  if (tiling.warps > 8 && (!needs.keeps() || needs.due_registers > kSpareRegisters / 2))
    needs.registers += kSpareRegisters / 4;
  std::map<AxisNumbers, int64_t> rings;
  for (const MemoryTask& move : work.moves) {
    if (!move.is_operand) continue;
    const auto bytes = static_cast<int64_t>(std::min(elements(move, tiling) * move.element_bytes, 1e9));
    (move.loops.empty() || !target.async_copies ? needs.fixed_bytes : rings[move.loops]) += bytes;
  }
  // Loops of chained products take turns with one ring, if they need the same.
  const bool shares_rings = tiling.specialize && std::ranges::any_of(work.products, &ProductTask::continues);
  for (const auto& [loops, bytes] : rings) needs.stage_bytes += shares_rings && bytes == needs.stage_bytes ? 0 : bytes;
  if (tiling.specialize && !tiling.in_cluster) needs.staging_bytes = int64_t{tiling.warps} * kStagingBytesPerWarp;
  if (tiling.specialize) needs.stage_bytes += 32;  // barriers
  return needs;
}

Estimate price_products(const Workload& work, const Lengths& lengths, const Tiling& tiling, const Target& target) {
  return ProductPricer(work, lengths, tiling, target).price();
}

}  // namespace tilec
