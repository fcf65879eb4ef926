// Launches as `__global__` functions.
#pragma once

#include "emit/writer.h"

namespace tilec {

class DevicePrinter {
 public:
  DevicePrinter(Vendor vendor, const PrintOptions& options) : vendor_(vendor), out_(platform_of(vendor), options) {}

  /// Prints a function whose name starts with the stem, and returns the name. With a `guard`, which is a condition for
  /// the preprocessor, the function is otherwise an empty one for blocks of a single thread.
  std::string add(const Launch& launch, const Target& target, const std::string& stem, const std::string& guard = "");

  void comment(const std::string& words);

  /// All functions so far after what they use, in `namespace tilec_device`.
  std::string source();

 private:
  void define_functions(const Block& body);
  std::string declaration(const Parameter& parameter);
  void statement(const Stmt& stmt);
  std::optional<std::string> one_liner(const Stmt& stmt);
  void controlled(const std::string& head, const Block& body);
  void nested(const Block& block);
  void branch(const If& first);
  void loop(const Loop& loop);

  Vendor vendor_;
  Writer out_;
};

}  // namespace tilec
