#include "emit/launcher.h"

#include <algorithm>

#include "emit/spelling.h"

namespace tilec {
namespace {

/// C has no narrow floats, so the caller passes a `float`, which is then rounded.
Scalar passed_type(Scalar type) { return is_float(type) ? widened(type) : type; }

std::string c_type(Scalar type) {
  if (type == Scalar::boolean) return "bool";
  if (is_float(type)) return type == Scalar::f64 ? "double" : "float";
  return text("{}int{}_t", is_signed(type) ? "" : "u", 8 * bytes_of(type));
}

std::vector<const Launch*> launches_in(const Kernel& kernel) {
  std::vector<const Launch*> launches;
  each_stmt(kernel.body, [&](const Stmt& stmt) {
    if (const auto* launch = stmt.as<Launch>()) launches.push_back(launch);
  });
  return launches;
}

std::string located(const Span& where, const std::string& message) {
  return where.file ? text("{}: {}", position_of(where), message) : message;
}

std::string describe(const Argument& argument) {
  if (argument.scalar) {
    const std::string usual = argument.default_value ? ", usually " + to_string(argument.default_value) : "";
    return text("{}: {}{}", argument.scalar->name, name_of(argument.scalar->type), usual);
  }
  const TensorInfo& tensor = *argument.tensor;
  const auto shape = [](const std::vector<Expr>& extents) {
    std::vector<std::string> texts;
    for (const Expr& extent : extents) texts.push_back(to_string(extent));
    return join(texts);
  };
  std::string result = text("{}: {}[{}]", tensor.name, name_of(tensor.type), shape(tensor.shape));
  if (bits_of(tensor.type) == 4 || !tensor.encoding.empty()) {
    result += text(", stored as {}[{}]", bits_of(tensor.type) == 4 ? "u8" : "", shape(stored_shape(tensor)));
  }
  if (tensor.role == Role::input) return result;
  return result + (tensor.role == Role::inout ? ", read and written" : ", written");
}

/// The author's `///` lines, and what each argument is.
std::string documentation_of(const Kernel& kernel) {
  std::string lines;
  for (const std::string_view line : lines_of(kernel.documentation)) lines += as_comment(text("/// {}", line)) + '\n';
  for (const Argument& argument : kernel.arguments) lines += as_comment("///   " + describe(argument)) + '\n';
  return lines;
}

/// Schedules may pin a parameter differently for each alternative, and one launcher stands for all of them.
void refuse_unlike_arguments(const std::vector<const Alternative*>& alternatives) {
  const Kernel& first = alternatives.front()->kernel;
  for (const Alternative* other : alternatives) {
    for (size_t i = 0; i < first.arguments.size(); ++i) {
      const std::string one = describe(first.arguments[i]);
      const std::string another = describe(other->kernel.arguments.at(i));
      if (one == another) continue;
      throw Error(first.where, "one launcher cannot take both '{}' and '{}'", one, another)
          .help("the schedules pin a parameter that this depends on: give it one value, with -D NAME=VALUE");
    }
  }
}

}  // namespace

void LauncherPrinter::add(const std::vector<const Alternative*>& alternatives) {
  refuse_unlike_arguments(alternatives);
  const Kernel& first = alternatives.front()->kernel;
  const std::string name = external_name(first, "_launch");
  const std::string failure = external_name(first, "_failure");
  failure_function(failure, alternatives);

  out_.names().open();
  const std::vector<std::string> declared = parameters(first);
  declarations_ += text("\n{}tilec_status {}({});\ntilec_status {}(void);\n", documentation_of(first), name,
                        join(declared), failure);
  out_.line("");
  out_.line(text("extern \"C\" tilec_status {}({}) {{", name, join(declared)));
  out_.open();
  if (!record_positions_.empty()) out_.line(text("TILEC_TRY({}());", failure));
  gpu_ = out_.names().fresh("gpu");
  bind_arguments(first);
  const std::vector<std::string> views = check_tensors(alternatives);
  plan(first.signature);
  out_.line(text("Gpu {};", gpu_));
  out_.line(text("TILEC_TRY(find_gpu({}));", gpu_));
  for (const std::string& view : views) out_.line(text("TILEC_TRY(check_reachable({}, {}));", gpu_, view));

  std::vector<std::string> architectures;
  for (const Alternative* alternative : alternatives) {
    attempt(*alternative);
    const std::string& architecture = alternative->target->architecture;
    if (std::ranges::count(architectures, architecture) == 0) architectures.push_back(architecture);
  }
  const std::string advice = text(
      "'{}' has no code for this device: it was made for {}, and its file must be compiled "
      "for the device's architecture",
      first.name, join(architectures));
  out_.line(text("TILEC_TRY({}.trouble);", gpu_));
  out_.line(text("return refusal(TILEC_UNSUPPORTED_DEVICE, \"%s\", {});", as_literal(advice)));
  out_.close();
  out_.line("}");
  out_.names().close();
}

std::string LauncherPrinter::external_name(const Kernel& kernel, std::string_view suffix) {
  std::string name = as_identifier(text("{}{}{}", prefix_, kernel.name, suffix));
  if (!external_names_.insert(name).second) {
    throw Error(kernel.where, "two kernels would both be '{}' in C", name).help("rename '{}'", kernel.name);
  }
  out_.names().fresh(name);
  return name;
}

void LauncherPrinter::failure_function(const std::string& name, const std::vector<const Alternative*>& alternatives) {
  std::vector<const Launch*> checked;
  record_positions_.clear();
  for (const Alternative* alternative : alternatives) {
    for (const Launch* launch : launches_in(alternative->kernel)) {
      if (std::ranges::count(launch->parameters, Parameter::Kind::failure, &Parameter::kind) == 0) continue;
      record_positions_[launch] = checked.size();
      checked.push_back(launch);
    }
  }
  out_.line("");
  if (!checked.empty()) {
    record_ = out_.names().fresh(name + "_record");
    out_.line(text("static FailureRecord<{}> {};", checked.size(), record_));
  }
  out_.line(text("extern \"C\" tilec_status {}(void) {{", name));
  out_.open();
  for (size_t position = 0; position < checked.size(); ++position) {
    const std::string messages = out_.names().fresh("messages");
    out_.line(text("static const char* const {}[] = {{", messages));
    for (const FailureSite& site : checked[position]->sites) {
      out_.line(text("    {},", as_literal(located(site.where, site.message))));
    }
    out_.line("    nullptr};");
    out_.line(text("TILEC_TRY({}.take({}, {}));", record_, position, messages));
  }
  out_.line("return {};");
  out_.close();
  out_.line("}");
}

std::vector<std::string> LauncherPrinter::parameters(const Kernel& kernel) {
  std::vector<std::string> declared;
  arguments_.clear();
  for (const auto& [tensor, scalar, usual] : kernel.arguments) {
    arguments_.push_back(out_.names().fresh(tensor ? tensor->name : scalar->name));
    declared.push_back(text("{} {}", tensor ? text("tilec_tensor{}", tensor->extents.size()) : c_type(scalar->type),
                            arguments_.back()));
  }
  stream_ = out_.names().fresh("stream");
  declared.push_back("void* " + stream_);
  return declared;
}

/// Alternatives that were checked apart have symbols of their own for the same arguments.
void LauncherPrinter::bind_arguments(const Kernel& kernel) {
  Names& names = out_.names();
  for (size_t i = 0; i < arguments_.size(); ++i) {
    const auto& [tensor, scalar, usual] = kernel.arguments.at(i);
    if (tensor) {
      bind_tensor(tensor, arguments_[i]);
    } else if (bits_of(scalar->type) == 64 || passed_type(scalar->type) != scalar->type) {
      names.bind(scalar.get(), text("{}({})", type_name(scalar->type), arguments_[i]));
    } else {
      names.bind(scalar.get(), arguments_[i]);
    }
  }
  names.bind(kernel.cores.get(), text("i64({}.cores)", gpu_));
}

void LauncherPrinter::bind_tensor(const Tensor& tensor, const std::string& view) {
  Names& names = out_.names();
  pointers_[tensor->address] = view + ".data";
  names.bind(tensor->address.get(), text("i64({}.data)", view));
  for (size_t d = 0; d < tensor->extents.size(); ++d) {
    names.bind(tensor->extents[d].get(), text("{}.sizes[{}]", view, d));
    names.bind(tensor->strides[d].get(), text("{}.strides[{}]", view, d));
  }
}

/// Returns the names of the tensors' views.
std::vector<std::string> LauncherPrinter::check_tensors(const std::vector<const Alternative*>& alternatives) {
  const std::vector<Argument>& arguments = alternatives.front()->kernel.arguments;
  std::vector<std::string> views(arguments.size());
  const auto is_written = [&](size_t i) { return arguments[i].tensor->role != Role::input; };
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Tensor& tensor = arguments[i].tensor;
    if (!tensor) continue;
    views[i] = out_.names().fresh(arguments_[i] + "_view");
    const size_t rank = tensor->extents.size();
    const std::string shape = rank == 0 ? "nullptr, nullptr" : text("{0}.sizes, {0}.strides", arguments_[i]);
    out_.line(text("const TensorArgument {} = {{{{{}.data, {}, {}, {}}}, {}}};", views[i], arguments_[i],
                   bytes_of(tensor->type), rank, shape, as_literal(tensor->name)));
    out_.line(text("TILEC_TRY(check_tensor({}, {}));", views[i], is_written(i)));
    for (size_t j = 0; j < i; ++j) {
      if (views[j].empty() || !(is_written(i) || is_written(j))) continue;
      const auto [written, other] = is_written(i) ? std::pair(i, j) : std::pair(j, i);
      const std::pair alias{other, written};
      const bool is_harmless = std::ranges::all_of(
          alternatives, [&](const Alternative* one) { return one->harmless_aliases.contains(alias); });
      out_.line(text("TILEC_TRY(check_apart({}, {}, {}));", views[written], views[other], is_harmless));
    }
  }
  std::erase(views, "");
  return views;
}

void LauncherPrinter::attempt(const Alternative& alternative) {
  const Kernel& kernel = alternative.kernel;
  bind_arguments(kernel);
  const bool has_own_sizes = std::ranges::any_of(kernel.signature, [&](const Stmt& stmt) {
    return stmt.as<Let>() != nullptr && !out_.names().knows(stmt.as<Let>()->symbol.get());
  });
  if (has_own_sizes) plan(kernel.signature);
  std::vector<std::string> tests;
  for (const Expr& condition : alternative.conditions) {
    for (const Expr& part : conjuncts(condition)) {
      std::string test = out_.exprs().conjunct(part);
      if (std::ranges::count(tests, test) == 0) tests.push_back(std::move(test));
    }
  }
  for (const Launch* launch : launches_in(kernel)) {
    tests.push_back(text("can_run({}, tilec_device::{}, {})", gpu_, entries_->at(launch), launch->shared_bytes));
  }
  out_.line("");
  out_.line(text("if ({}) {{", tests.empty() ? "true" : join(tests, " && ")));
  out_.open();
  plan(kernel.body);
  out_.line("return {};");
  out_.close();
  out_.line("}");
}

void LauncherPrinter::plan(const Block& block) {
  for (const Stmt& stmt : block) {
    if (const auto* let = stmt.as<Let>()) {
      out_.let(*let);
    } else if (const auto* required = stmt.as<Check>()) {
      check(*required, stmt.where);
    } else if (const auto* temp = stmt.as<Temp>()) {
      scratch(temp->tensor);
    } else if (const auto* launched = stmt.as<Launch>()) {
      launch(*launched);
    } else if (const auto* choice = stmt.as<If>()) {
      out_.line(text("if ({}) {{", out_.exprs().typed(choice->condition)));
      nested(choice->then);
      if (!choice->otherwise.empty()) out_.line("} else {");
      nested(choice->otherwise);
      out_.line("}");
    } else {
      throw InternalError("this is no part of a launch plan: {}", to_string(Block{stmt}));
    }
  }
}

void LauncherPrinter::nested(const Block& block) {
  out_.open();
  plan(block);
  out_.close();
}

void LauncherPrinter::check(const Check& check, const Span& where) {
  std::string format = replaced(check.message, "%", "%%");
  std::vector<std::string> arguments{"TILEC_BAD_ARGUMENT", ""};
  for (const Expr& value : check.shown) {
    const size_t hole = format.find("{}");
    if (hole == std::string::npos) break;
    const Scalar shown = is_float(value->type) ? Scalar::f64 : value->type == Scalar::u64 ? Scalar::u64 : Scalar::i64;
    format.replace(hole, 2, shown == Scalar::f64 ? "%g" : shown == Scalar::u64 ? "%llu" : "%lld");
    arguments.push_back(out_.exprs().typed(cast(shown, value)));
  }
  arguments[1] = as_literal(replaced(located(where, ""), "%", "%%") + format);
  out_.line(text("if ({})", out_.exprs().typed(negation(check.condition))));
  out_.open();
  out_.line(text("return refusal({});", join(arguments)));
  out_.close();
}

void LauncherPrinter::scratch(const Tensor& tensor) {
  std::vector<std::string> sizes;
  for (const Expr& extent : stored_shape(*tensor)) sizes.push_back(out_.exprs().loose(extent));
  const std::string name = out_.names().fresh(tensor->name);
  out_.line(text("ScratchTensor<{}> {} = {{{}, {{{}}}}};", sizes.size(), name, stream_, join(sizes)));
  out_.line(text("TILEC_TRY({}.allocate({}));", name, bytes_of(tensor->type)));
  bind_tensor(tensor, name);
}

void LauncherPrinter::launch(const Launch& launch) {
  std::vector<std::string> arguments{launch.starts_early ? "start_early" : "start_in_turn",
                                     "tilec_device::" + entries_->at(&launch),
                                     out_.exprs().loose(launch.blocks),
                                     std::to_string(launch.threads),
                                     std::to_string(launch.shared_bytes),
                                     stream_};
  for (const Parameter& parameter : launch.parameters) {
    switch (parameter.kind) {
      case Parameter::Kind::scalar:
        arguments.push_back(out_.exprs().typed(cast(parameter.symbol->type, parameter.value)));
        break;
      case Parameter::Kind::pointer: arguments.push_back(pointers_.at(parameter.tensor->address)); break;
      case Parameter::Kind::map: arguments.push_back(tensor_map(parameter)); break;
      case Parameter::Kind::failure: {
        const std::string record = out_.names().fresh("record");
        out_.line(text("u32* {} = nullptr;", record));
        out_.line(text("TILEC_TRY({}.show_to_device({}));", record_, record));
        arguments.push_back(text("{} + {}", record, record_positions_.at(&launch)));
        break;
      }
    }
  }
  out_.line(text("TILEC_TRY(launch_kernel({}));", join(arguments)));
}

std::string LauncherPrinter::tensor_map(const Parameter& parameter) {
  const TensorMap& map = parameter.map;
  const auto braced = [&](const std::vector<Expr>& values, Scalar type = Scalar::u64) {
    std::vector<std::string> texts;
    for (const Expr& value : values) texts.push_back(out_.exprs().loose(cast(type, value)));
    return text("{{{}}}", join(texts));
  };
  std::string name = out_.names().fresh(parameter.symbol->name);
  out_.line(text("CUtensorMap {} = {{}};", name));
  out_.line(text("TILEC_TRY(encode_map({}, {}, {}, {}, {}, {}, {}, {}));", name, pointers_.at(map.tensor->address),
                 bytes_of(map.tensor->type), map.swizzle_bytes, map.box.size(), braced(map.extents),
                 braced(map.strides), braced(map.box, Scalar::u32)));
  return name;
}

}  // namespace tilec
