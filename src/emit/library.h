// The definitions in runtime/device/, and which of them a piece of printed code needs.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "target/target.h"

namespace tilec {

/// Where printed code runs.
enum class Platform : uint8_t { nvidia, amd, host };

inline Platform platform_of(Vendor vendor) { return vendor == Vendor::amd ? Platform::amd : Platform::nvidia; }

class Library {
 public:
  static const Library& of(Platform platform);

  bool defines(std::string_view name) const { return positions_.contains(name); }

  /// The names in the code that are defined here, each once: all that `needed_by` would notice of it.
  std::string names_in(std::string_view code) const;

  /// The definitions that the code names, directly or not, each after those that it needs.
  std::string needed_by(std::string_view code) const;

 private:
  explicit Library(const std::vector<std::string_view>& files);
  void mark(std::string_view code, std::vector<bool>& needed) const;
  void paste(size_t position, std::vector<bool>& pending, std::vector<std::string_view>& pasted) const;

  std::vector<std::string_view> definitions_;
  std::unordered_map<std::string_view, size_t> positions_;
};

/// Whether printed code may call a function of C's <math.h> by this name.
bool is_math_function(std::string_view name);

}  // namespace tilec
