// Statements and kernels. Statements are plain values; a pass edits its own copy of a kernel.
#pragma once

#include <utility>

#include "tree/expr.h"
#include "tree/placement.h"

namespace tilec {

struct MatrixInstruction;
struct Stmt;
using Block = std::vector<Stmt>;

// ---- The checked form: what the author wrote, with functions inlined and every conversion and check spelled out.
// A value has its destination's element type and a subset of its axes. Indices and bounds are of type `index`.
// Only the elements within every axis's current run exist.

/// Binds a symbol. A mutable one may be assigned later.
struct Let {
  Symbol symbol;
  Expr value;
};

struct Assign {
  Symbol symbol;
  Expr value;
  Expr position = nullptr;  // threads form: of an Array's element
};

/// A pure scalar function of `left` and `right`. It may also read immutable scalars from around it.
struct Combiner {
  std::vector<Symbol> left, right;
  std::vector<Let> lets;
  std::vector<Expr> results;
};

/// The combiner `left op right`.
Combiner simple_combiner(Op op, Scalar type);

/// Reduces a tuple over some axes or, with no identities, scans it along one. Values broadcast to each other and to the
/// axes; every result has all of their axes, less the reduced ones.
struct Fold {
  std::vector<Symbol> results;
  std::vector<Expr> values, identities;
  Axes axes;
  Combiner combiner;

  bool is_scan() const { return identities.empty(); }
};

enum class Via : uint8_t { direct, async, tma };

/// Once for each element of the indices' axes where the mask holds and every index is in range.
struct Store {
  Tensor tensor;
  std::vector<Expr> indices;
  Expr value, mask;
  Via via = Via::direct;     // other than direct: a load copied into an on-chip tensor, or a TMA store
  Tensor staging = nullptr;  // of a TMA store: the on-chip boxes that each warp sends its part through
};

enum class AtomicOp : uint8_t { add, min, max, bit_and, bit_or, bit_xor, exchange, cas };

/// Takes place where a Store would. `old` has the indices' axes, and is zero elsewhere.
struct Atomic {
  Symbol old;
  AtomicOp op;
  Tensor tensor;
  std::vector<Expr> indices;
  Expr value, mask;
  Expr expected = nullptr;  // for `cas`, which compares bits
};

/// Fails the launch unless the condition holds for every element of the axes, which include its own. On the host, each
/// `{}` in the message shows one of `shown`; on the device nothing is shown, and the message stands as it is.
struct Check {
  Expr condition;
  Axes axes;
  std::string message;
  std::vector<Expr> shown = {};
};

/// Prints one line for each element of the values' axes: `label [m=0, n=1] value value`. From the tiled form on, the
/// label is a `printf` format, and a mask stands before the values.
struct Print {
  std::string label;
  std::vector<Expr> values;
};

/// A branch on a scalar. A condition with axes has become the masks of what it held.
struct If {
  Expr condition;
  Block then, otherwise;
};

/// Repeats until a Break.
struct While {
  Block body;
};

/// Leaves the innermost While, For or Loop.
struct Break {};

/// `index in lo..hi` or `axis in tiles(lo..hi, tile)`. Bounds read no mutable symbol.
struct Range {
  Symbol index;
  Axis axis;
  Expr lo, hi;
  int64_t tile = 0;  // 0: the schedule picks
  bool reverse = false;

  const std::string& name() const { return axis ? axis->name : index->name; }
};

struct For {
  Range range;
  Block body;
};

/// `axis n in lo..hi`, for the rest of the block. Bounds read no mutable symbol.
struct WholeAxis {
  Axis axis;
  Expr lo, hi;
};

/// Declares a scratch or on-chip tensor for the rest of the block, and fills it if it has a fill.
struct Temp {
  Tensor tensor;
  std::shared_ptr<const Storage> storage = nullptr;  // on chip: from `swizzle` on
  int offset = 0;                                    // in shared memory, from `allocate` on
};

struct Parallel {
  struct Level {
    Block before;  // scalar Lets and Checks that the range needs
    Range range;
  };
  int number;  // among the kernel's blocks in source order, from 1; those that passes make count down from -1
  std::vector<Level> levels;
  Block body;
};

// ---- The tiled form: axes have constant sizes, and masks say all that there is to say about ranges and bounds.

/// `for (index = from; index < to; index += step)`.
struct Loop {
  Symbol index;
  Expr from, to, step;
  Block body;
  int unroll = 0;           // 0: left to the vendor's compiler; -1: in full
  int stages = 0;           // how many trips' loads may be in flight; 0: the loop does not stream
  bool deals_runs = false;  // its trips are runs of a `parallel` block
};

/// A TMA descriptor of a tensor, innermost dimension first.
struct TensorMap {
  Tensor tensor;
  std::vector<Expr> extents;
  std::vector<Expr> strides;  // in bytes, of every dimension but the first
  std::vector<Expr> box;
  int swizzle_bytes = 0;
};

/// A parameter of a device function.
struct Parameter {
  enum class Kind : uint8_t {
    scalar,   // `symbol`, which is the host's `value`
    pointer,  // to `tensor`
    map,      // `symbol`, which is `map`, by value; all zero bytes if one of its extents is 0
    failure,  // `symbol`, a pointer to a host-visible u32 for the number, from 1, of the Launch's site that failed
  };
  Kind kind;
  Symbol symbol = nullptr;
  Expr value = nullptr;
  Tensor tensor = nullptr;
  TensorMap map = {};
};

struct FailureSite {
  Span where;
  std::string message;
};

/// A device function and its launch. Nothing is launched when `blocks` is not positive.
struct Launch {
  std::string name;
  Expr blocks;
  Block body;
  int warps = 0;            // that compute
  int threads = 0;          // in a block, producers included
  int blocks_per_core = 1;  // that the registers must leave room for
  int shared_bytes = 0;
  std::vector<Parameter> parameters = {};
  std::vector<FailureSite> sites = {};
  int number = 0;             // of the Parallel that it was
  int cluster = 1;            // neighbouring blocks that run together and reach each other's shared memory
  Symbol block = nullptr;     // the block's index
  int registers = 0;          // an estimate of the most that a computing thread has live
  bool starts_early = false;  // it waits for the launch before it by itself, and so may be started sooner
};

// ---- The laid-out and asynchronous forms.

/// `sum = (accumulate ? sum : 0) + dot[depth](a, b)` on the matrix units. `a` takes the instruction's row side. An
/// operand is a reference, or a load of a whole on-chip tile.
struct Product {
  Symbol sum;
  Expr accumulate, a, b;
  Axis rows, columns, depth;
  const MatrixInstruction* instruction;
};

/// Declares the barriers through which a producer hands the slots of some on-chip tensors to the consumers.
struct Ring {
  Symbol slot;  // each role's current slot; it names the ring
  int depth;
  std::vector<Tensor> tensors;
  int offset = 0;  // of the barriers in shared memory
};

struct Sync {
  enum class Kind : uint8_t {
    barrier,         // among the computing threads
    proxy_fence,     // shows this thread's shared stores to TMA and to asynchronous products
    commit_copies,   // closes a group of asynchronous copies
    await_copies,    // until at most `pending` groups are in flight
    await_products,  // likewise; `symbols` are the registers that they give back
    reserve,         // the producer waits for the ring's slot to be empty,
    publish,         // and marks it full once its copies land;
    acquire,         // a consumer waits for that,
    release,         // and marks it empty again. `symbols` holds the ring's slot
  };
  Kind kind;
  int pending = 0;
  std::vector<Symbol> symbols = {};
  std::vector<Tensor> tensors = {};  // that awaited copies fill; or that make a barrier one for the whole cluster
  bool orders_global = true;         // of a barrier: accesses to global memory too, and not only those on chip
};

/// Producer warps and computing warps go their own ways.
struct Roles {
  Block producer, consumer;
};

// ---- The threads form: scalar Let, Assign, If, While, Break and Loop, and these two.

/// Declares `count` registers of the symbol's type, aligned for any vector access. In the laid-out form, declares a
/// Product's sum without giving it a value.
struct Array {
  Symbol symbol;
  int count;
};

/// Calls a primitive for its effect.
struct Call {
  Expr primitive;
};

struct Stmt {
  using Node = std::variant<Let, Assign, Fold, Store, Atomic, Check, Print, If, While, Break, For, WholeAxis, Temp,
                            Parallel, Loop, Launch, Product, Ring, Sync, Roles, Array, Call>;
  Node node;
  Span where;
  std::shared_ptr<const Layout> layout;  // from the laid-out form on: which thread works on which element

  template <class T>
    requires std::is_class_v<T> && (!std::is_same_v<T, Stmt>)
  Stmt(T node, Span where = {}) : node(std::move(node)), where(std::move(where)) {}
  // Out of line: the variant's own are slow to compile.
  Stmt(const Stmt&);
  Stmt(Stmt&&) noexcept;
  Stmt& operator=(const Stmt&);
  Stmt& operator=(Stmt&&) noexcept;
  ~Stmt();

  template <class T>
  T* as() {
    return std::get_if<T>(&node);
  }
  template <class T>
  const T* as() const {
    return std::get_if<T>(&node);
  }
};

/// One line of a schedule, such as `2.h.tile = 64`. Parameters that a schedule pins never get this far.
struct Knob {
  int block = 1;
  std::string subject, name;       // the subject is empty for a knob of the block itself
  int64_t number = 0;              // the value, if it is an integer or a boolean
  std::vector<std::string> words;  // else: one word, or a list of them
  Span where;
};

struct WrittenSchedule {
  std::string target;  // empty: any
  Expr when;           // over the sizes and scalar parameters
  std::vector<Knob> knobs;
  Span where;
};

struct Argument {
  Tensor tensor;  // a tensor, or
  Symbol scalar;
  Expr default_value = nullptr;  // of a scalar, if it has one
};

/// One kernel with its compile-time parameters fixed.
struct Kernel {
  std::string name, documentation;
  Span where;
  std::vector<Argument> arguments;  // inputs, then outputs; absent optional ones are left out
  Symbol cores;
  // The host's program is `signature`, then `body`. The signature is Lets that bind the size names to the inputs'
  // extents, then Checks of every argument's shape. The body is scalar Let, Check and If, Temp, WholeAxis and Parallel.
  // From the tiled form on it is the launch plan: scalar Let, Check and If, Temp (dense, and never filled) and Launch.
  Block signature, body;
  std::vector<WrittenSchedule> schedules;
  std::vector<std::string> warnings;  // ready to print
};

/// The expressions that a statement itself reads, and the blocks directly inside it.
std::vector<Expr*> exprs_of(Stmt& stmt);
std::vector<Expr> exprs_of(const Stmt& stmt);
std::vector<Block*> blocks_of(Stmt& stmt);
std::vector<const Block*> blocks_of(const Stmt& stmt);

/// Visits the same expressions, and copies none.
void each_expr(const Stmt& stmt, const std::function<void(const Expr&)>& action);

/// Visits every statement, outer ones first.
void each_stmt(const Block& block, const std::function<void(const Stmt&)>& action);
void each_stmt(const Stmt& stmt, const std::function<void(const Stmt&)>& action);

/// Whether the test holds for any statement, however deep.
bool any_stmt(const Block& block, const std::function<bool(const Stmt&)>& test);

template <class Node>
bool is_a(const Stmt& stmt) {
  return stmt.as<Node>() != nullptr;
}
inline bool is_sync(const Stmt& stmt, Sync::Kind kind) { return stmt.as<Sync>() && stmt.as<Sync>()->kind == kind; }

/// Null if all of its warps do the same.
inline Roles* roles_of(Launch& launch) { return launch.body.empty() ? nullptr : launch.body.back().as<Roles>(); }
inline const Roles* roles_of(const Launch& launch) { return roles_of(const_cast<Launch&>(launch)); }

/// Binds a value to a new symbol, and returns a reference to it.
Expr let_of(const std::string& name, const Expr& value, const Span& where, Block& out);

/// One statement a line, for dumps and goldens.
std::string to_string(const Block& block);
std::string to_string(const Kernel& kernel);

}  // namespace tilec
