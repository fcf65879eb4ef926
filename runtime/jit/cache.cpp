#include "jit/cache.h"

#include <array>
#include <atomic>
#include <boost/hash2/sha2.hpp>
#include <boost/hash2/xxhash.hpp>

#include "jit/disk.h"
#include "jit/redis.h"
#include "jit/system.h"
#include "tree/error.h"

namespace tilec::jit {
namespace {

enum Trouble { damage, disk_trouble, redis_trouble, trouble_count };

void warn_once(Trouble trouble, const std::string& message) {
  static std::array<std::atomic<bool>, trouble_count> warned;
  if (!warned[trouble].exchange(true)) say("warning: " + message);
}

/// An entry is stored with this after it. It covers the key too, so that no entry can pass for another.
std::string checksum(const Key& key, std::string_view contents) {
  boost::hash2::xxhash_64 hash(key.hex.data(), key.hex.size());
  hash.update(contents.data(), contents.size());
  return text("{:016x}", hash.result());
}

std::optional<std::string> verified(const Key& key, std::optional<std::string> stored, const char* place) {
  constexpr size_t checksum_size = 16;
  if (!stored) return std::nullopt;
  const std::string_view contents = std::string_view(*stored).substr(0, stored->size() - checksum_size);
  if (stored->size() >= checksum_size && stored->ends_with(checksum(key, contents))) {
    stored->resize(contents.size());
    return stored;
  }
  warn_once(damage, text("the entry {} in {} is damaged, and is made again", key.hex, place));
  return std::nullopt;
}

template <class Action>
void try_disk(const Action& action) {
  try {
    action(DiskCache());
  } catch (const std::runtime_error& error) {
    warn_once(disk_trouble, text("cannot use the disk cache: {}", error.what()));
  }
}

/// After a failure Redis is left alone for a while, so that a slow one delays few compiles.
std::optional<std::string> try_redis(const std::vector<std::string>& command) {
  constexpr double rest_seconds = 60;
  static const Stopwatch clock;
  static std::atomic<double> resting_until = 0;
  if (environment().cache_url.empty() || clock.seconds() < resting_until) return std::nullopt;
  try {
    return Redis(environment().cache_url).ask(command);
  } catch (const std::runtime_error& error) {
    resting_until = clock.seconds() + rest_seconds;
    warn_once(redis_trouble, text("cannot use the Redis cache: {}", error.what()));
    return std::nullopt;
  }
}

std::string usage_text(const DiskCache::Usage& usage) {
  return text("{} {}, {:.1f} MiB", usage.entries, usage.entries == 1 ? "entry" : "entries", usage.bytes / 0x1p20);
}

}  // namespace

Key Key::of(std::string_view bytes) {
  boost::hash2::sha2_256 hash;
  hash.update(bytes.data(), bytes.size());
  return {to_string(hash.result())};
}

std::optional<std::string> find_entry(const Key& key) {
  std::optional<std::string> stored;
  try_disk([&](const DiskCache& disk) { stored = disk.read(key.hex); });
  return verified(key, std::move(stored), "the disk cache");
}

void save_entry(const Key& key, const std::string& contents) {
  try_disk([&](const DiskCache& disk) { disk.write(key.hex, contents + checksum(key, contents)); });
}

std::string cached(const Key& key, Sharing sharing, const std::string& what, const std::function<std::string()>& make) {
  if (std::optional<std::string> found = find_entry(key)) {
    log(text("{}: found on disk ({})", what, key.hex));
    return *std::move(found);
  }
  const std::string name = "tilec:" + key.hex;
  const bool shared = sharing == Sharing::fleet;
  if (std::optional<std::string> found = verified(key, shared ? try_redis({"GET", name}) : std::nullopt, "Redis")) {
    log(text("{}: found in Redis ({})", what, key.hex));
    save_entry(key, *found);
    return *std::move(found);
  }
  const Stopwatch watch;
  std::string made = make();
  log(text("{}: compiled in {:.0f} ms ({})", what, watch.seconds() * 1e3, key.hex));
  save_entry(key, made);
  constexpr int lifetime_seconds = 30 * 24 * 60 * 60;
  if (shared) try_redis({"SET", name, made + checksum(key, made), "EX", std::to_string(lifetime_seconds)});
  return made;
}

std::string describe_caches() try {
  const DiskCache disk;
  std::string lines =
      text("disk: {}: {} of {:g} MiB\n", disk.folder(), usage_text(disk.usage()), disk.limit() / 0x1p20);
  if (environment().cache_url.empty()) return lines + "redis: none, as TILEC_CACHE_URL is not set\n";
  try {
    const Redis redis(environment().cache_url);
    redis.ask({"PING"});
    return lines + text("redis: {} answers\n", redis.address());
  } catch (const std::runtime_error& error) {
    return lines + text("redis: {}\n", error.what());
  }
} catch (const std::runtime_error& error) {
  throw Error({}, "cannot use the disk cache: {}", error.what());
}

std::string clear_disk_cache() try {
  const DiskCache disk;
  return text("removed {} from {}\n", usage_text(disk.shrink_to(0)), disk.folder());
} catch (const std::runtime_error& error) {
  throw Error({}, "cannot clear the disk cache: {}", error.what());
}

}  // namespace tilec::jit
