// Finds what, in the source or the arguments, keeps a variant from a faster path. Each finding starts from something
// slow that the variant really does, and looks for its cause.
#include <algorithm>

#include "explain/inventory.h"
#include "passes/passes.h"
#include "target/matrix.h"

namespace tilec::explaining {
namespace {

constexpr int kVectorBits = 8 * kVectorBytes;
constexpr double kWorthSaying = 0.97;  // of the predicted time

std::string names_of(const Axes& axes) {
  std::vector<std::string> names;
  for (const Axis& axis : axes) names.push_back("'" + axis->name + "'");
  return join(names, " and ");
}

/// In elements. A long row is best padded to whole lines of the cache, and a short one to whole vectors.
int64_t padding_step(int64_t pitch, const TensorInfo& tensor) {
  return (pitch * bytes_of(tensor.type) >= 4 * kLineBytes ? kLineBytes : kVectorBytes) / bytes_of(tensor.type);
}

std::string narrowly_moved(const Transfer& transfer) {
  return text("it is {} {} at a time", transfer.access.writes ? "stored" : "loaded", bits_text(transfer.bits));
}

class Advisor {
 public:
  explicit Advisor(Inventory& inventory) : all_(inventory), target_(inventory.target) {
    for (const LaunchInventory& launch : all_.launches) {
      for (const Dot& dot : launch.dots) on_dot(dot, launch);
    }
    for (const LaunchInventory& launch : all_.launches) {
      int64_t largest = 0;
      for (const Transfer& transfer : launch.transfers) largest = std::max(largest, transfer.tile_bits);
      // A small tile beside the others, such as a row's label or a block's scale, costs little however it moves.
      for (const Transfer& transfer : launch.transfers) {
        if (transfer.tile_bits * 8 >= largest && !transfer.is_atomic) on_transfer(transfer, launch);
      }
      on_resources(launch);
    }
    if (!misaligned_.empty() || !straddling_.empty()) predict_aligned();
  }

  std::vector<std::string> findings;

 private:
  void add(const Span& where, const std::string& cause, const std::string& remedy) {
    const std::string finding = render_diagnostic(where, "note", cause) + render_diagnostic({}, "help", remedy);
    if (std::ranges::count(findings, finding) == 0) findings.push_back(finding);
  }

  void on_dot(const Dot& dot, const LaunchInventory& launch) {
    const Expr& a = dot.value->args[0];
    const Expr& b = dot.value->args[1];
    const Axes rows = without(a->axes, dot.value->contracted());
    const Axes columns = without(b->axes, dot.value->contracted());
    // A matrix times a vector uses each element once, so no instruction would help it.
    if (without(rows, columns).empty() || without(columns, rows).empty()) return;
    const MatrixInstruction* fastest = instruction_for(target_, a->type, b->type);
    if (fastest == nullptr) return on_operand_type(dot.where, a->type);
    if (dot.instruction != nullptr && mnemonic_of(*dot.instruction) == mnemonic_of(*fastest)) return;
    if (const auto bound = launch.estimate.bound; bound == Estimate::Bound::launch || bound == Estimate::Bound::memory)
      return;
    const std::string fate = dot.instruction == nullptr ? "this product runs without the matrix units"
                                                        : text("this product uses {}, which is slower than {}",
                                                               mnemonic_of(*dot.instruction), mnemonic_of(*fastest));
    if (rows.size() > 1 || columns.size() > 1 || dot.value->contracted().size() > 1) {
      return add(dot.where, text("{}: it has the axes {}", fate, names_of(unite(a->axes, b->axes))),
                 "they take one axis of each operand and one that is summed; make the others scalar, as in 'b in B'");
    }
    const Axis& depth = dot.value->contracted()[0];
    add(dot.where,
        text("{}: its tile is {} x {} x {} along '{}', '{}' and '{}', in {} warps", fate, rows[0]->size,
             columns[0]->size, depth->size, rows[0]->name, columns[0]->name, depth->name, launch.launch->warps),
        text("{} takes multiples of {} x {} x {}{}", mnemonic_of(*fastest), fastest->rows, fastest->columns,
             fastest->depth, fastest->warps() > 1 ? text(", and of {} warps", fastest->warps()) : ""));
  }

  void on_operand_type(const Span& where, Scalar type) {
    std::vector<std::string> taken;
    for (const MatrixInstruction* instruction : target_.instructions) {
      for (const Scalar input : instruction->inputs) {
        const std::string name(name_of(input));
        if (is_float(input) == is_float(type) && std::ranges::count(taken, name) == 0) taken.push_back(name);
      }
    }
    const bool has_tf32 = type == Scalar::f32 && std::ranges::count(taken, "tf32") > 0;
    add(where,
        text("this product runs without the matrix units: its operands are {}, and on {} those take {}", name_of(type),
             target_.name, join(taken)),
        has_tf32 ? "if 11 bits of precision are enough, declare the tensors as tf32, which takes the same f32 "
                   "arguments; f16 and bf16 are faster still"
                 : "if one of those types is enough, keep the operands in it, or cast them to it");
  }

  /// Whether an argument is first copied to scratch, which takes its name.
  bool is_realigned(const Tensor& tensor) const {
    return std::ranges::any_of(all_.scratch, [&](const Tensor& copy) {
      return copy != tensor && copy->name == tensor->name && tensor->role != Role::scratch;
    });
  }

  void on_transfer(const Transfer& transfer, const LaunchInventory& launch) {
    const Access& access = transfer.access;
    const Tensor& tensor = access.tensor;
    if (tensor->role == Role::scratch && !is_written_by_author(tensor)) return;
    const bool is_copied = is_realigned(tensor) && launch.dots.empty();
    if ((transfer.via == Via::tma || transfer.bits >= kVectorBits) && !is_copied) return on_staging(transfer, launch);
    const std::optional<size_t> unit = unit_dimension(tensor, all_.facts);
    if (!unit) {
      return add(transfer.where,
                 text("no dimension of '{}' has a stride of 1, so {}", tensor->name, narrowly_moved(transfer)),
                 "pass a contiguous tensor");
    }
    if (all_.host.at(tensor->extents[*unit]).i * bytes_of(tensor->type) < kVectorBytes) return;  // no vector fits a row
    const Axis axis = contiguous_axis(access, all_.facts);
    if (!axis) {
      if (!tensor->encoding.empty()) return;  // its padding is filled across it
      return add(
          transfer.where,
          text("'{}' is contiguous along its dimension {}, which this index does not step through by ones, so {}",
               tensor->name, *unit, narrowly_moved(transfer)),
          "index that dimension with a tile axis, or store the tensor in the order in which it is used");
    }
    if (!all_.facts.likely(rows_are_aligned(access, *unit, kVectorBytes))) {
      return on_alignment(tensor,
                          is_copied ? "every launch first copies it to aligned scratch" : narrowly_moved(transfer));
    }
    const int whole = kVectorBits / bits_of(tensor->type);
    if (tensor->encoding.empty() && bits_of(tensor->type) >= 8 && axis->size % whole == 0 &&
        widest_vector(access, axis, whole, *all_.bounds).width < whole) {
      add(transfer.where,
          text("the runs of '{}' in '{}' are not known to start on 16 bytes and to lie side by side, so {}", axis->name,
               tensor->name, narrowly_moved(transfer)),
          text("add to '{}', and start its range at, only what is plainly a multiple of {}", axis->name, whole));
    }
  }

  bool is_written_by_author(const Tensor& scratch) const {
    bool is_declared = false;
    each_on_host<Temp>(all_.checked.body,
                       [&](const Temp& temp, const Stmt&) { is_declared |= temp.tensor == scratch; });
    return is_declared;
  }

  /// The least stride of the sample's, other than 1, that is no multiple of so many bytes; or 0.
  int64_t odd_pitch(const TensorInfo& tensor, int bytes) const {
    int64_t pitch = 0;
    for (const Symbol& symbol : tensor.strides) {
      const int64_t stride = std::abs(all_.host.at(symbol).i);
      if (stride != 1 && stride * bytes_of(tensor.type) % bytes != 0 && (pitch == 0 || stride < pitch)) pitch = stride;
    }
    return pitch;
  }

  void on_pitch(const Tensor& tensor, int bytes, const std::string& fate) {
    const int64_t pitch = odd_pitch(*tensor, bytes);
    const int64_t step = padding_step(pitch, *tensor);
    const int element = bytes_of(tensor->type);
    const std::string size = tensor->encoding.empty() ? to_string(tensor->shape[*unit_dimension(tensor, all_.facts)])
                                                      : "its contiguous dimension";
    add(tensor->where,
        text("the rows of '{}' are {} bytes apart, which is not a multiple of {}, so {}", tensor->name, pitch * element,
             bytes, fate),
        text("make {} a multiple of {}, or pass a view of rows that are padded to {} bytes", size,
             step * element * 8 / bits_of(tensor->type), (pitch + step - 1) / step * step * element));
  }

  void on_alignment(const Tensor& tensor, const std::string& fate) {
    if (std::ranges::count(misaligned_, tensor) > 0) return;
    misaligned_.push_back(tensor);
    if (odd_pitch(*tensor, kVectorBytes) != 0) return on_pitch(tensor, kVectorBytes, fate);
    add(tensor->where, text("'{}' does not start on 16 bytes, so {}", tensor->name, fate),
        text("start the view at a multiple of {} elements", kVectorBytes / bytes_of(tensor->type)));
  }

  /// Rows that straddle the cache's lines are told of only where the model says that they matter.
  void predict_aligned() {
    TranslateOptions padded{all_.options.knobs, all_.options.sample};
    for (const auto* tensors : {&misaligned_, &straddling_}) {
      for (const Tensor& tensor : *tensors) {
        if (tensor->role == Role::scratch) continue;
        padded.sample.at(tensor->address).i &= -kLineBytes;
        for (const Symbol& stride : tensor->strides) {
          int64_t& value = padded.sample.at(stride).i;
          const int64_t step = padding_step(value, *tensor);
          if (value > 1) value = (value + step - 1) / step * step;
        }
      }
    }
    const double seconds = predict(all_.checked, target_, padded);
    if (seconds > kWorthSaying * all_.variant.seconds) return;
    for (const Tensor& tensor : straddling_) on_pitch(tensor, kLineBytes, "its tiles straddle the cache's lines");
    findings.push_back(render_diagnostic(
        {}, "note",
        text("with aligned rows, {} is predicted instead of {}", time_text(seconds), time_text(all_.variant.seconds))));
  }

  /// For a load that moves whole vectors, and may be a dot's operand.
  void on_staging(const Transfer& transfer, const LaunchInventory& launch) {
    const Access& access = transfer.access;
    const std::string& name = access.tensor->name;
    for (const auto& [where, dot, sources, instruction] : launch.dots) {
      const size_t side = std::ranges::find(sources, access.tensor) - sources.begin();
      if (instruction == nullptr || access.writes || side == sources.size()) continue;
      const Axis& depth = dot->contracted()[0];
      const Scalar type = dot->args[side]->type;
      const int64_t pitch = odd_pitch(*access.tensor, kLineBytes);
      if (pitch % padding_step(pitch, *access.tensor) != 0) straddling_.push_back(access.tensor);
      if (transfer.via == Via::async && target_.tma && !box_of(access, *all_.bounds)) {
        add(transfer.where, text("the threads copy '{}', since TMA cannot follow its indices", name),
            "TMA needs each index to be a scalar, or a scalar plus one axis");
      } else if (instruction->wants_depth_innermost && contiguous_axis(access, all_.facts) != depth) {
        add(transfer.where,
            text("the threads transpose '{}', since {} takes {} only if it is contiguous along '{}'", name,
                 mnemonic_of(*instruction), name_of(type), depth->name),
            "store it the other way round, and pass a transposed view");
      } else if (target_.async_copies && type != access.tensor->type && bits_of(type) <= bits_of(access.tensor->type)) {
        add(transfer.where, text("'{}' passes through registers, to become {}", name, name_of(type)),
            text("a tensor of {} would go straight to shared memory", name_of(type)));
      }
    }
  }

  void on_resources(const LaunchInventory& stock) {
    const Launch& launch = *stock.launch;
    if (const int budget = register_budget(launch, target_); launch.registers > budget) {
      add(stock.where,
          text("a thread keeps about {} registers of values and may have {}, so some spill to memory", launch.registers,
               budget),
          "use shorter tiles or more warps, or fewer values at once");
    }
    const int64_t blocks = evaluate(launch.blocks, all_.host).i;
    if (all_.launches.size() == 1 && stock.estimate.bound != Estimate::Bound::launch && blocks > 0 &&
        2 * blocks <= target_.cores) {
      add(stock.where, text("this block gives work to {} of the {} cores", blocks, target_.cores),
          "give one launch more work, use shorter tiles, or move a loop into 'parallel'");
    }
    for (const Shared& buffer : stock.buffers) {
      if (buffer.conflicts <= 2) continue;
      add(buffer.worst_use,
          text("{} lanes at a time wait for one bank of '{}' in shared memory", *buffer.conflicts,
               buffer.temp.tensor->name),
          "write and read it along the same axis if you can, and leave 'swizzle' to the compiler");
    }
    each_stmt(launch.body, [&](const Stmt& stmt) {
      if (stmt.as<Print>()) add(stmt.where, "'print' stalls the thread for every element", "remove it before timing");
    });
  }

  Inventory& all_;
  const Target& target_;
  std::vector<Tensor> misaligned_, straddling_;
};

}  // namespace

std::vector<std::string> advice_on(Inventory& inventory) { return Advisor(inventory).findings; }

}  // namespace tilec::explaining
