// The disk and Redis caches. Trouble with either costs one warning, and is never thrown.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

namespace tilec::jit {

/// The SHA-256 of all that decides an entry's contents.
struct Key {
  static Key of(std::string_view bytes);

  std::string hex;
};

/// The entry on this machine's disk, if it is there and intact.
std::optional<std::string> find_entry(const Key& key);
void save_entry(const Key& key, const std::string& contents);

enum class Sharing : uint8_t { machine, fleet };

/// The entry from the disk or, for a fleet, from Redis. Failing those, makes and saves it. `what` is for the log.
std::string cached(const Key& key, Sharing sharing, const std::string& what, const std::function<std::string()>& make);

// For `tilec cache`. These do throw.
std::string describe_caches();
/// Empties the disk cache, and says what it removed.
std::string clear_disk_cache();

}  // namespace tilec::jit
