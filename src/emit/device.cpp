#include "emit/device.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <ranges>
#include <thread>

#include "emit/spelling.h"

namespace tilec {
namespace {

constexpr int simd_units_per_amd_core = 4;
constexpr size_t longest_shared_line = 100;

constexpr std::string_view nvidia_warnings =
    "// Unused values, unreachable code and comparisons whose outcome is known are no faults here.\n"
    "#pragma nv_diag_suppress 111, 128, 177, 186, 550\n";
constexpr std::string_view amd_warnings =
    "// Unused values and comparisons whose outcome is known are no faults here.\n"
    "#pragma clang diagnostic ignored \"-Wunused\"\n"
    "#pragma clang diagnostic ignored \"-Wunused-parameter\"\n"
    "#pragma clang diagnostic ignored \"-Wtautological-compare\"\n";

/// The second launch bound: blocks on a core for CUDA, where 0 is no bound, but waves on one SIMD unit for HIP.
int occupancy_bound(const Launch& launch, const Target& target) {
  if (target.vendor == Vendor::nvidia) return launch.blocks_per_core;
  return std::max(1, launch.blocks_per_core * launch.threads / target.lanes / simd_units_per_amd_core);
}

bool is_one_liner(const Block& block) {
  return block.size() == 1 &&
         (block[0].as<Assign>() != nullptr || block[0].as<Call>() != nullptr || block[0].as<Break>() != nullptr);
}

std::vector<Expr> functions_brought(const Launch& launch) {
  std::vector<Expr> calls;
  const std::function<void(const Expr&)> note = [&](const Expr& part) {
    if (brings_function(part)) calls.push_back(part);
  };
  each_stmt(launch.body, [&](const Stmt& stmt) { each_expr(stmt, [&](const Expr& expr) { each_node(expr, note); }); });
  return calls;
}

/// Does the work for each number below `count`, on several threads if there are many.
void in_parallel(size_t count, const std::function<void(size_t)>& work) {
  constexpr size_t least_per_thread = 4;
  std::atomic<size_t> next = 0;
  const auto work_on = [&] {
    for (size_t i = 0; (i = next++) < count;) work(i);
  };
  std::vector<std::future<void>> helpers;
  while (next < count &&
         helpers.size() + 1 < std::min<size_t>(count / least_per_thread, std::thread::hardware_concurrency()))
    helpers.push_back(std::async(std::launch::async, work_on));
  work_on();
  for (std::future<void>& helper : helpers) helper.get();
}

class FunctionPrinter {
 public:
  explicit FunctionPrinter(Writer& out) : out_(out) {}

  std::string print(const Launch& launch, const Target& target, const std::string& entry, const std::string& guard);

 private:
  std::string declaration(const Parameter& parameter);
  void statement(const Stmt& stmt);
  std::optional<std::string> one_liner(const Stmt& stmt);
  void controlled(const std::string& head, const Block& body);
  void nested(const Block& block);
  void branch(const If& first);
  void loop(const Loop& loop);

  Writer& out_;
};

std::string FunctionPrinter::print(const Launch& launch, const Target& target, const std::string& entry,
                                   const std::string& guard) {
  std::vector<std::string> parameters;
  parameters.reserve(launch.parameters.size());
  for (const Parameter& parameter : launch.parameters) parameters.push_back(declaration(parameter));
  const auto head = [&](int threads, int occupancy, std::string_view tail) {
    out_.line(text(
        "extern \"C\" __global__ void __launch_bounds__({}{}){}", threads,
        occupancy != 0 ? text(", {}", occupancy) : "",
        launch.cluster > 1 && threads == launch.threads ? text(" __cluster_dims__({}, 1, 1)", launch.cluster) : ""));
    out_.line(text("{}({}){}", entry, join(parameters), tail));
  };

  out_.line("");
  if (!guard.empty()) out_.line("#if " + guard);
  head(launch.threads, occupancy_bound(launch, target), " {");
  nested(launch.body);
  out_.line("}");
  out_.end_citing();
  if (!guard.empty()) {
    out_.line("#else  // the launcher sees this bound, and looks for another variant");
    head(1, 1, " {}");
    out_.line("#endif");
  }
  return out_.take_code();
}

std::string FunctionPrinter::declaration(const Parameter& parameter) {
  if (parameter.kind == Parameter::Kind::pointer) {
    const Tensor& tensor = parameter.tensor;
    return text("{}{}* {}", tensor->role == Role::input ? "const " : "",
                type_name(bits_of(tensor->type) == 4 ? Scalar::u8 : tensor->type), out_.names().declare(tensor));
  }
  std::string_view type = type_name(parameter.symbol->type);
  if (parameter.kind == Parameter::Kind::map) type = "const __grid_constant__ TensorMap";
  if (parameter.kind == Parameter::Kind::failure) type = "u32*";
  return text("{} {}", type, out_.names().declare(parameter.symbol));
}

void FunctionPrinter::nested(const Block& block) {
  out_.open();
  for (const Stmt& stmt : block) statement(stmt);
  out_.close();
}

void FunctionPrinter::statement(const Stmt& stmt) {
  out_.cite(stmt.where);
  if (const std::optional<std::string> line = one_liner(stmt)) {
    out_.line(*line);
  } else if (const auto* let = stmt.as<Let>()) {
    out_.let(*let);
  } else if (const auto* array = stmt.as<Array>()) {
    const Symbol& symbol = array->symbol;
    const int per_word = is_packed(symbol->type) ? 4 / bytes_of(symbol->type) : 1;
    const bool in_nibbles = bits_of(symbol->type) == 4;  // which are set one by one within their words
    const int slots = in_nibbles ? (array->count + 1) / 2 : array->count;
    out_.line(text("alignas(16) {} {}[{}]{};", type_name(symbol->type), out_.names().declare(symbol),
                   (slots + per_word - 1) / per_word * per_word, in_nibbles ? " = {}" : ""));
  } else if (const auto* choice = stmt.as<If>()) {
    branch(*choice);
  } else if (const auto* counted = stmt.as<Loop>()) {
    loop(*counted);
  } else if (const auto* endless = stmt.as<While>()) {
    controlled("while (true)", endless->body);
  } else {
    throw InternalError("this is not in the threads form: {}", to_string(Block{stmt}));
  }
}

std::optional<std::string> FunctionPrinter::one_liner(const Stmt& stmt) {
  if (const auto* assign = stmt.as<Assign>()) {
    const Expr target = assign->position ? element(assign->symbol, assign->position) : ref(assign->symbol);
    return out_.exprs().assignment(target, assign->value) + ';';
  }
  if (const auto* call = stmt.as<Call>()) return out_.exprs().typed(call->primitive) + ';';
  if (stmt.as<Break>() != nullptr) return "break;";
  return std::nullopt;
}

/// A head such as `if (c)` with its body, on one line if they are short.
void FunctionPrinter::controlled(const std::string& head, const Block& body) {
  const std::optional<std::string> line = body.size() == 1 ? one_liner(body[0]) : std::nullopt;
  if (line && head.size() + line->size() < longest_shared_line) {
    out_.line(head + ' ' + *line);
    return;
  }
  out_.line(head + " {");
  nested(body);
  out_.line("}");
}

void FunctionPrinter::branch(const If& first) {
  const std::string head = text("if ({})", out_.exprs().typed(first.condition));
  if (first.otherwise.empty()) {
    if (is_one_liner(first.then)) out_.cite(first.then[0].where);
    controlled(head, first.then);
    return;
  }
  if (first.then.empty()) {
    controlled(text("if ({})", out_.exprs().typed(negation(first.condition))), first.otherwise);
    return;
  }
  out_.line(head + " {");
  const If* link = &first;
  nested(link->then);
  while (link->otherwise.size() == 1 && link->otherwise[0].as<If>() != nullptr) {
    link = link->otherwise[0].as<If>();
    out_.line(text("}} else if ({}) {{", out_.exprs().typed(link->condition)));
    nested(link->then);
  }
  if (!link->otherwise.empty()) {
    out_.line("} else {");
    nested(link->otherwise);
  }
  out_.line("}");
}

void FunctionPrinter::loop(const Loop& loop) {
  ExprPrinter& exprs = out_.exprs();
  if (is_one_liner(loop.body)) out_.cite(loop.body[0].where);
  if (loop.unroll != 0) out_.line(loop.unroll < 0 ? "#pragma unroll" : text("#pragma unroll {}", loop.unroll));
  const std::string from = exprs.loose(loop.from);
  out_.names().open();
  const std::string index = out_.names().declare(loop.index);
  const std::string step =
      integer_value(loop.step) == 1 ? "++" + index : text("{} += {}", index, exprs.loose(loop.step));
  const std::string condition = exprs.typed(less(ref(loop.index), loop.to));
  controlled(text("for ({} {} = {}; {}; {})", type_name(loop.index->type), index, from, condition, step), loop.body);
  out_.names().close();
}

}  // namespace

std::string DevicePrinter::add(const Launch& launch, const Target& target, const std::string& stem,
                               const std::string& guard) {
  functions_.push_back({&launch, &target, outside_.names().fresh(stem + "_kernel"), guard, outside_.take_code()});
  return functions_.back().entry;
}

void DevicePrinter::comment(const std::string& words) { outside_.line(words.empty() ? "" : as_comment("// " + words)); }

std::string DevicePrinter::source() {
  const Library& library = Library::of(platform_of(vendor_));
  std::vector<std::vector<Expr>> calls(functions_.size());
  in_parallel(functions_.size(), [&](size_t i) { calls[i] = functions_brought(*functions_[i].launch); });
  for (const Expr& call : calls | std::views::join) outside_.exprs().define_function(call);

  std::vector<std::string> names(functions_.size());
  in_parallel(functions_.size(), [&](size_t i) {
    Function& function = functions_[i];
    Writer out(&outside_);
    function.text += FunctionPrinter(out).print(*function.launch, *function.target, function.entry, function.guard);
    names[i] = library.names_in(function.text);
  });

  std::string definitions;
  for (const std::string& definition : outside_.exprs().definitions()) definitions += '\n' + definition;
  std::string source =
      text("{}\nnamespace tilec_device {{\n{}{}", vendor_ == Vendor::amd ? amd_warnings : nvidia_warnings,
           library.needed_by(join(names) + definitions), definitions);
  for (const Function& function : functions_) source += function.text;
  return std::move(source) + outside_.code() + "\n}  // namespace tilec_device\n";
}

DeviceSource print_device(const Kernel& kernel, const Target& target, const PrintOptions& options) {
  DevicePrinter printer(target.vendor, options);
  DeviceSource source;
  each_stmt(kernel.body, [&](const Stmt& stmt) {
    if (const auto* launch = stmt.as<Launch>()) source.entries.push_back(printer.add(*launch, target, launch->name));
  });
  source.text = printer.source();
  return source;
}

}  // namespace tilec
