#include "jit/disk.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <charconv>
#include <filesystem>
#include <fstream>
#include <utility>

#include "jit/system.h"
#include "tree/error.h"

namespace tilec::jit {
namespace {

namespace fs = std::filesystem;

std::system_error last_error(const std::string& path) { return {errno, std::generic_category(), path}; }

std::string chosen_root() {
  const Environment& set = environment();
  if (!set.cache_folder.empty()) return set.cache_folder;
  if (set.cache_home.starts_with('/')) return set.cache_home + "/tilec";
  if (set.home.empty()) throw std::runtime_error("neither TILEC_CACHE_DIR nor HOME is set");
  return set.home + "/.cache/tilec";
}

uint64_t chosen_limit() {
  constexpr double largest = 1e9;
  const std::string& given = environment().cache_size;
  double mebibytes = 256;
  const char* const end = std::from_chars(given.data(), given.data() + given.size(), mebibytes).ptr;
  if (end != given.data() + given.size() || !(mebibytes >= 0 && mebibytes <= largest)) {
    throw std::runtime_error(text("TILEC_CACHE_SIZE must be a number of MiB, but is '{}'", given));
  }
  return static_cast<uint64_t>(mebibytes * 0x1p20);
}

/// A file takes whole blocks, and at least one.
uint64_t space_for(uint64_t bytes) {
  constexpr uint64_t block = 4096;
  return (bytes / block + 1) * block;
}

struct File {
  std::pair<int64_t, int64_t> used;
  uint64_t bytes;
  std::string path;
};

/// The entries, whole or half written, and nothing else that the folder may hold.
std::vector<File> files_in(const std::string& folder) {
  constexpr size_t key_digits = 64;
  std::vector<File> files;
  if (!fs::exists(folder)) return files;
  for (const fs::path& path : fs::directory_iterator(folder)) {
    const std::string key = path.stem();
    struct stat status{};
    if (key.size() == key_digits && key.find_first_not_of("0123456789abcdef") == std::string::npos &&
        lstat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode)) {
      files.push_back({{status.st_mtim.tv_sec, status.st_mtim.tv_nsec}, space_for(status.st_size), path});
    }
  }
  return files;
}

}  // namespace

// Each user has a folder of their own, so that several may name one root.
DiskCache::DiskCache() : folder_(text("{}/user-{}", chosen_root(), geteuid())), limit_(chosen_limit()) {
  struct stat status{};
  if (stat(folder_.c_str(), &status) == 0 && (status.st_uid != geteuid() || (status.st_mode & (S_IWGRP | S_IWOTH)))) {
    throw std::runtime_error(text("another user could write in {}; remove it, or set TILEC_CACHE_DIR", folder_));
  }
}

std::optional<std::string> DiskCache::read(const std::string& name) const {
  const std::string path = text("{}/{}", folder_, name);
  struct stat status{};
  if (lstat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode) || status.st_uid != geteuid()) return std::nullopt;
  // If another process has replaced or removed the file since, it is still one whole entry or none.
  std::ifstream file(path, std::ios::binary | std::ios::ate);
  const std::streamoff size = file.tellg();
  if (size < 0 || space_for(size) > limit_) return std::nullopt;
  std::string contents(size, '\0');
  file.seekg(0).read(contents.data(), std::ssize(contents));
  utimensat(AT_FDCWD, path.c_str(), nullptr, 0);
  return contents;
}

void DiskCache::write(const std::string& name, const std::string& contents) const {
  // Listing the folder is slow, so each listing makes room for several entries.
  static std::atomic<int64_t> room = 0;
  const uint64_t needed = space_for(contents.size());
  if (needed > limit_) return;
  if (std::cmp_less(room.fetch_sub(static_cast<int64_t>(needed)), needed)) {
    const uint64_t freed = std::max(needed, limit_ / 16);
    shrink_to(limit_ - freed);
    room = static_cast<int64_t>(freed - needed);
  }

  std::error_code reported_below;
  fs::create_directories(fs::path(folder_).parent_path(), reported_below);
  if (mkdir(folder_.c_str(), S_IRWXU) != 0 && errno != EEXIST) throw last_error(folder_);
  const std::string path = text("{}/{}", folder_, name);
  std::string draft = path + ".XXXXXX";
  if (const int file = mkstemp(draft.data()); file < 0 || close(file) != 0) throw last_error(folder_);
  std::ofstream file(draft, std::ios::binary | std::ios::in);
  file << contents;
  file.close();
  if (file && rename(draft.c_str(), path.c_str()) == 0) return;
  const int cause = errno;
  unlink(draft.c_str());
  // A draft that is missing was removed by another process, to make room.
  if (cause != ENOENT) throw std::system_error(cause, std::generic_category(), folder_);
}

DiskCache::Usage DiskCache::usage() const {
  Usage usage;
  for (const File& file : files_in(folder_)) usage = {usage.entries + 1, usage.bytes + file.bytes};
  return usage;
}

DiskCache::Usage DiskCache::shrink_to(uint64_t bytes) const {
  std::vector<File> files = files_in(folder_);
  std::ranges::sort(files, std::greater{}, &File::used);
  Usage removed;
  uint64_t newer_bytes = 0;
  for (const File& file : files) {
    newer_bytes += file.bytes;
    if (newer_bytes <= bytes) continue;
    if (unlink(file.path.c_str()) != 0 && errno != ENOENT) throw last_error(file.path);
    removed = {removed.entries + 1, removed.bytes + file.bytes};
  }
  return removed;
}

}  // namespace tilec::jit
