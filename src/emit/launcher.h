// The host's side of an ahead-of-time file: for each kernel, the C functions that check arguments and run its plan.
#pragma once

#include "emit/standalone.h"
#include "emit/writer.h"

namespace tilec {

/// The name of each Launch's device function.
using Entries = std::unordered_map<const Launch*, std::string>;

class LauncherPrinter {
 public:
  LauncherPrinter(const StandaloneOptions& options, const Entries& entries)
      : prefix_(options.prefix), entries_(&entries), out_(Platform::host, options.print) {}

  /// Tries the alternatives in this order.
  void add(const std::vector<const Alternative*>& alternatives);

  const std::string& definitions() const { return out_.code(); }
  const std::string& declarations() const { return declarations_; }

 private:
  std::string external_name(const Kernel& kernel, std::string_view suffix);
  void failure_function(const std::string& name, const std::vector<const Alternative*>& alternatives);
  std::vector<std::string> parameters(const Kernel& kernel);
  void bind_arguments(const Kernel& kernel);
  void bind_tensor(const Tensor& tensor, const std::string& view);
  std::vector<std::string> check_tensors(const std::vector<const Alternative*>& alternatives);
  void attempt(const Alternative& alternative);
  void plan(const Block& block);
  void nested(const Block& block);
  void check(const Check& check, const Span& where);
  void scratch(const Tensor& tensor);
  void launch(const Launch& launch);
  std::string tensor_map(const Parameter& parameter);

  std::string prefix_;
  const Entries* entries_;
  Writer out_;
  std::string declarations_;
  std::unordered_set<std::string> external_names_;
  // Of the kernel being printed:
  std::vector<std::string> arguments_;
  std::unordered_map<Symbol, std::string> pointers_;  // by address, which a pass's view of a tensor shares with it
  std::string stream_, gpu_, record_;
  std::unordered_map<const Launch*, size_t> record_positions_;
};

}  // namespace tilec
