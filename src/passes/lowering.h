// The state of the `lower` pass, whose work is spread over lower*.cpp.
#pragma once

#include <array>

#include "passes/moves.h"
#include "passes/passes.h"

namespace tilec {

class Lowering {
 public:
  Lowering(Launch& launch, const Context& context, Bounds& bounds);
  void run();

 private:
  static constexpr int64_t kFar = 2 * (Facts::kSmall + 1);  // beyond any small tensor, and still within 32 bits

  /// A value with axes: each thread's share, in an Array.
  struct Tile {
    Symbol array;
    Layout layout;
    bool is_read_singly = false;  // and not a word at a time
  };
  /// One register's worth of a statement's work.
  struct Walk {
    const Layout& layout;
    Expr number;
    ExprMap<Expr> loaded = {};  // in the scope that it is used in
  };
  struct Placed {
    Storage storage;
    Expr base;  // a u32 address
  };
  struct RingState {
    Ring ring;
    Expr barriers;
    Symbol parity;
  };
  using Fragments = std::array<Symbol, 2>;  // Arrays of a product's row and column operands
  using Body = std::function<void(const Expr& number, Block& out)>;

  // lower.cpp: control flow, and elementwise work.
  void lower(const Block& block, Block& out);
  void lower(const Stmt& stmt, Block& out);
  bool is_short_of_registers(const Stmt& stmt, const Block& body) const;
  void lower_from_thread_index(const Block& body, Block& out);
  void bind(const Let& let, const Stmt& stmt, Block& out);
  Expr in_any_lane(const Expr& mask, const Layout& layout, Block& out);
  void check(const Check& check, const Layout& layout, Block& out);
  void print(const Print& print, const Layout& layout, Block& out);
  void report_failure(Block& out);
  template <class Node>
  void emit(Node node, Block& out) {
    out.emplace_back(std::move(node), where_);
  }
  void call(std::string name, std::vector<Expr> args, Block& out);
  Expr let(const std::string& name, const Expr& value, Block& out);
  Symbol array(const std::string& name, Scalar type, int count, Block& out);
  const Tile& declare(const Symbol& symbol, const Layout& layout, Block& out);
  /// An unrolled loop, or its one trip.
  void repeat(const char* name, int from, int to, int step, Block& out, const Body& body);
  void when(const Expr& condition, Block& out, const std::function<void(Block&)>& body);
  Expr thread_offset(const std::vector<Digit>& lanes, const std::vector<Digit>& warps, const Axis& axis);
  /// Of the threads that share an element, true in one.
  Expr is_owner(const Layout& layout) const;
  Expr shared_random_block(const Expr& bits, const Walk& walk);
  Expr element_of(const Expr& expr, Walk& walk, Block& out);

  // lower_pairs.cpp
  bool has_neighbours(const Expr& tile, const Layout& layout) const;
  Expr packed_pair(const Expr& value, Walk& walk, Block& out);
  Expr pair_of(const Expr& value, Walk& walk, Block& out);
  /// `to[i] = written` for registers `first + i` of a layout.
  void fill(const Symbol& to, const Expr& written, const Layout& layout, const Expr& first, int count, Block& out);

  // lower_memory.cpp
  Expr global_address(const Tensor& tensor, std::vector<Expr> indices);
  Expr shared_address(const Access& access, const std::vector<Digit>& lanes, Walk& walk, Block& out);
  Expr receiver(const Access& access, Walk& walk, Block& out);
  Expr pointer(const Access& access, Walk& walk, Block& out);
  Expr read_global(const Expr& load);
  Expr read_element(const Expr& load, Walk& walk, Block& out);
  void write_element(const Access& access, const Expr& value, Walk& walk, Block& out);
  /// Has `load` fill neighbouring registers with the vector that starts at register `r` of a move.
  void land(const Symbol& to, const Layout& layout, const Move& move, const Expr& r, Block& out,
            const std::function<void(const Expr& registers)>& load);
  /// Loads registers `first..first + count` of a layout into the start of an Array.
  void load_registers(const Symbol& to, const Expr& load, const Layout& layout, const Expr& first, int count,
                      Block& out);
  void store_registers(const Access& access, const Expr& value, const Layout& layout, const Expr& first, int count,
                       Block& out);
  std::string copy_of(const Access& access, int count) const;
  void merge_then_update(const Atomic& atomic, Op op, const std::string& name, const Expr& acts, Walk& walk,
                         Block& out);
  void atomic(const Atomic& atomic, const Layout& layout, Block& out);

  // lower_copy.cpp
  Expr pointer_from_first(const Access& access, Walk& walk, Block& out);
  Expr eviction_policy(const TensorInfo& tensor) const;
  void copy_async(const Store& store, Layout layout, Block& out);

  // lower_shifted.cpp
  std::pair<Expr, Expr> ends_of(const Tensor& tensor, Walk& walk, Block& out);
  std::pair<Expr, Expr> inside_of(const Access& access, const Axis& axis, Walk& walk, Block& out);
  void load_shifted(const Symbol& to, const Expr& load, const Layout& layout, const Move& move, const Expr& first,
                    int count, Block& out);
  void fetch_vectors(const Store& store, const Layout& layout, Block& out);
  void store_shifted(const Access& access, const Expr& registers, const Move& move, Walk& walk, Block& out);

  // lower_collective.cpp
  void reduce(const Fold& fold, const Layout& layout, Block& out);
  void scan(const Fold& fold, const Layout& layout, Block& out);
  void multiply_asynchronously(const Product& product, const Layout& layout, Block& out);
  void protect_operands(const Block& loop, Block& out);
  void pin(const Symbol& symbol, Block& out);

  // lower_product.cpp
  void multiply(const Product& product, const Layout& layout, Block& out);
  void multiply_step(const Product& product, const Layout& layout, const Fragments& fragments, const Expr& step,
                     Block& out);
  void postpone_copies(Block& trip);
  const Stmt* hold_fragments(const Loop& loop, Block& out);

  // lower_async.cpp
  void synchronize(const Sync& sync, Block& out);
  void declare_ring(const Ring& ring);
  bool is_filled_by_threads(const Ring& ring) const;
  bool producer_stays_whole() const;
  void as_one_producer(Block& out, const std::function<void(Block&)>& body);
  void split_roles(const Roles& roles, Block& out);
  Expr tensor_map(const Access& access, const Box& box, const Expr& rows, const Storage& storage);
  int box_rows(const TensorInfo& tile) const;
  void clip_boxes(const Block& producer);
  std::vector<Expr> tma_corner(const Box& box, Block& out);
  void tma_load(const Store& store, Block& out);
  void tma_store(const Store& store, const Layout& layout, Block& out);
  void await_last_releases(Block& out);
  void warm_cache(Block first, Block& out);
  void follow_earlier_launch(Block& out);
  void finish_thread(Block& out);

  Launch& launch_;
  const Target& target_;
  const BlockSchedule& schedule_;
  Bounds& bounds_;
  Span where_;
  Block preamble_;  // what depends only on the thread's index
  Block shifts_;    // what is left to do for shifted loads, once the loads after them are under way too
  Expr lane_, warp_, warp_number_, shared_;
  Symbol failed_, failure_record_;
  bool is_warming_ = false;  // TMA loads go only as far as the cache
  bool has_roles_ = roles_of(launch_) != nullptr;
  bool deals_runs_ = false, has_tma_stores_ = false;
  int partners_ = schedule_.cluster_axis ? 1 : launch_.cluster;  // blocks that go round their rings together
  bool is_producing_ = false;                                    // within the producers' role
  std::unordered_map<Tensor, Expr> box_heights_;  // of the tiles whose boxes may be shorter than they are
  Tensors copied_by_producers_;                   // with cp.async, by all of their threads
  Tensors read_by_threads_, read_by_products_;    // the products being asynchronous
  Symbols read_, protected_;
  Symbols operands_;        // that asynchronous products read from registers
  Symbols changed_, sums_;  // variables that are written again, and what Products add to
  ExprMap<Expr> thread_offsets_;
  std::unordered_map<Symbol, Tile> tiles_;
  std::unordered_map<Symbol, Fragments> held_fragments_;  // by sum
  Block postponed_;                                       // to the middle of the next product
  std::unordered_map<Tensor, Placed> placed_;
  std::vector<RingState> rings_;
};

}  // namespace tilec
