// The cache's folder: one file for each entry. Any number of processes may use it at once, with no lock.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace tilec::jit {

/// Every method throws a std::runtime_error that gives the cause.
class DiskCache {
 public:
  /// The one that the environment names. Refuses a folder that another user could write in.
  DiskCache();

  const std::string& folder() const { return folder_; }
  uint64_t limit() const { return limit_; }

  /// Marks the entry as used.
  std::optional<std::string> read(const std::string& name) const;
  /// A reader sees all of the new contents or none.
  void write(const std::string& name, const std::string& contents) const;

  struct Usage {
    uint64_t entries = 0, bytes = 0;
  };
  Usage usage() const;
  /// Removes the entries that were used longest ago, and returns what they took.
  Usage shrink_to(uint64_t bytes) const;

 private:
  std::string folder_;
  uint64_t limit_;
};

}  // namespace tilec::jit
