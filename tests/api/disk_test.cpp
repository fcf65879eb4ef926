// The disk cache, as separate processes meet it.
#include <linux/capability.h>
#include <sys/prctl.h>

#include <set>

#include "api/machine.h"
#include "jit/system.h"

namespace tilec::test {
namespace {

namespace fs = std::filesystem;

void truncate(const fs::path& entry) { fs::resize_file(entry, fs::file_size(entry) / 2); }
void empty(const fs::path& entry) { fs::resize_file(entry, 0); }

void flip_a_byte(const Machine& machine, const fs::path& entry) {
  std::string bytes = jit::read_file(entry);
  bytes[bytes.size() / 2] ^= 1;
  machine.write(entry, bytes);
}

/// The entry that the log names.
fs::path binary_of(const Machine& machine, const Transcript& cold) {
  return machine.cache() / cold.text.substr(cold.text.find(" ms (") + 5, 64);
}

/// Each process finds what another has finished by then, or else compiles. Returns how many compiled.
int race(const Machine& machine, bool damaged) {
  int compiles = 0;
  for (const Transcript& one : machine.clients(16)) {
    const std::string origin = one.origin();
    CHECK(std::set<std::string>{"compiled", "found on disk", "ready"}.contains(origin));
    const bool warned = damaged && (origin == "compiled" || one.count("warning") > 0);
    check_client(one, origin, warned ? "is damaged" : "");
    compiles += origin == "compiled" ? 1 : 0;
  }
  return compiles;
}

TEST_CASE("sixteen processes share one cache, also after it is damaged") {
  const Machine machine;
  const auto check_all_hit = [&] {
    for (const Transcript& one : machine.clients(16)) check_client(one, "ready");
  };
  CHECK(race(machine, false) >= 1);
  check_all_hit();
  for (const fs::path& entry : machine.entries()) truncate(entry);
  CHECK(race(machine, true) >= 1);
  check_all_hit();
  for (const fs::path& entry : machine.entries()) flip_a_byte(machine, entry);
  CHECK(race(machine, true) >= 1);
  check_all_hit();
  for (const fs::path& entry : machine.entries()) CHECK_FALSE(entry.has_extension());
}

TEST_CASE("a warm launch neither translates nor loads NVRTC") {
  const Machine machine;
  const Transcript cold = machine.client();
  check_client(cold, "compiled");
  CHECK(cold.count("translated") + cold.count("NVRTC is loaded") == 2);
  const Transcript warm = machine.client();
  check_client(warm, "ready");
  CHECK(warm.count("translated") + warm.count("NVRTC is loaded") == 0);

  const Transcript refused = machine.client("step 0");
  CHECK(refused.count("kernel.tile:2:") == 1);
  CHECK(refused.count("'y' is written, but overlaps itself") == 1);
}

TEST_CASE("a damaged entry costs one warning and only its own work") {
  const Machine machine;
  const fs::path binary = binary_of(machine, machine.client());
  std::multiset<std::string> origins;
  for (const fs::path& entry : machine.entries()) {
    if (entry == binary) continue;
    flip_a_byte(machine, entry);
    const Transcript after = machine.client();
    origins.insert(after.origin());
    CHECK(after.launch() == right_launch());
    CHECK(after.count("is damaged") == 1);
    check_client(machine.client(), "ready");
  }
  CHECK(origins == std::multiset<std::string>{"found on disk", "ready", "ready"});

  for (const auto damage : {truncate, empty}) {
    for (const fs::path& entry : machine.entries()) damage(entry);
    check_client(machine.client(), "compiled", "is damaged");
  }
  for (const fs::path& entry : machine.entries()) {
    if (entry != binary) fs::copy_file(binary, entry, fs::copy_options::overwrite_existing);
  }
  check_client(machine.client(), "found on disk", "is damaged");
}

TEST_CASE("whatever can change the binary is in the key") {
  const Machine machine;
  std::set<std::string> binaries;
  const auto check_new = [&](const std::string& arguments) {
    INFO(arguments);
    const Transcript cold = machine.client(arguments);
    CHECK(cold.origin() == "compiled");
    CHECK(binaries.insert(cold.launch().substr(0, cold.launch().find(','))).second);
    const Transcript warm = machine.client(arguments);
    CHECK(warm.origin() == "ready");
    CHECK(warm.launch() == cold.launch());
  };
  for (const char* arguments : {"", "GAIN 3", "precise yes", "unfused yes", "set warps=1", "step 3"})
    check_new(arguments);
  check_client(machine.client(), "ready");
  machine.write("shared.tile", "const OFFSET = 5.0;\nfn shift(v) { return sqrt(v) + OFFSET; }\n");
  check_new("");
  machine.write("shared.tile", "const OFFSET = 5.0;\nfn shift(v) { return sqrt(v) - OFFSET; }\n");
  check_new("");
  fs::remove(machine.root / "shared.tile");
  CHECK(machine.client().count("cannot find \"shared.tile\"") == 1);
}

TEST_CASE("tilec compile uses the cache, with a binary for each target") {
  const Machine machine;
  for (const char* origin : {"compiled", "found on disk"}) {
    for (const std::string target : {"sm_86", "sm_89"}) {
      const Transcript compiled = machine.tilec("compile kernel.tile --target " + target);
      CHECK(compiled.origin() == origin);
      CHECK(compiled.count(" registers, 0 bytes spilled") == 1);
    }
  }
}

TEST_CASE("a disk that cannot be written costs one warning") {
  Machine machine;
  SUBCASE("full") {
    machine.preamble = "trap '' XFSZ; ulimit -f 0;";
    check_client(machine.client(), "compiled", "File too large");
    CHECK(machine.entries().empty());
  }
  SUBCASE("read-only") {
    prctl(PR_CAPBSET_DROP, CAP_DAC_OVERRIDE);  // so that permissions bind root's child processes too
    machine.client("GAIN 3");
    fs::permissions(machine.cache(), fs::perms::owner_write, fs::perm_options::remove);
    check_client(machine.client(), "compiled", "Permission denied");
    const Transcript old = machine.client("GAIN 3");
    CHECK(old.origin() == "ready");
    CHECK(old.count("warning") == 0);
    fs::permissions(machine.cache(), fs::perms::owner_all);
  }
  SUBCASE("no folder") {
    machine.variables = "TILEC_CACHE_DIR=kernel.tile/cache";
    check_client(machine.client(), "compiled", "Not a directory");
  }
}

TEST_CASE("the cache is private, and one that others could write in is not used") {
  Machine machine;
  machine.preamble = "umask 0;";
  machine.client();
  CHECK(fs::status(machine.cache()).permissions() == fs::perms::owner_all);
  for (const fs::path& entry : machine.entries()) {
    CHECK(fs::status(entry).permissions() == (fs::perms::owner_read | fs::perms::owner_write));
  }
  fs::permissions(machine.cache(), fs::perms::all);
  check_client(machine.client(), "compiled", "another user could write");
  CHECK(machine.tilec("cache clear", 1).count("another user could write") == 1);
}

TEST_CASE("the cache keeps within its size by dropping what was used longest ago") {
  Machine machine;
  machine.client();
  for (int i = 0; i < 20; ++i) {
    machine.write(machine.cache() / (std::string(62, 'a') + std::to_string(10 + i)), std::string(100'000, 'x'));
  }
  for (const fs::path& entry : machine.entries()) {
    fs::last_write_time(entry, fs::last_write_time(entry) - std::chrono::hours(1));
  }
  machine.variables = "TILEC_CACHE_SIZE=1";
  check_client(machine.client(), "ready");
  CHECK(machine.client("GAIN 3").origin() == "compiled");
  uintmax_t bytes = 0;
  for (const fs::path& entry : machine.entries()) bytes += fs::file_size(entry);
  CHECK((bytes > 1 << 19 && bytes <= 1 << 20));
  check_client(machine.client(), "ready");

  machine.variables = "TILEC_CACHE_SIZE=0";
  check_client(machine.client(), "compiled");
  machine.variables = "TILEC_CACHE_SIZE=1GB";
  check_client(machine.client(), "compiled", "TILEC_CACHE_SIZE must be a number of MiB, but is '1GB'");
}

TEST_CASE("tilec cache describes the cache, and clears nothing else") {
  Machine machine;
  CHECK(machine.tilec("cache info").count(": 0 entries, 0.0 MiB of 256 MiB\nredis: none") == 1);
  machine.client();
  machine.write(machine.cache() / "notes.txt", "mine");
  CHECK(machine.tilec("cache info").count(": 4 entries") == 1);
  CHECK(machine.tilec("cache clear").count("removed 4 entries") == 1);
  CHECK(machine.entries() == std::vector{machine.cache() / "notes.txt"});
  check_client(machine.client(), "compiled");
  machine.tilec("cache", 2);

  machine.variables = "TILEC_CACHE_DIR= HOME=home";
  CHECK(machine.tilec("cache info").count("disk: home/.cache/tilec/") == 1);
  machine.variables += " XDG_CACHE_HOME=$PWD/elsewhere";
  CHECK(machine.tilec("cache info").count("/elsewhere/tilec/") == 1);
}

TEST_CASE("only TILEC_LOG makes a launch print") {
  Machine machine;
  machine.variables = "TILEC_LOG=";
  CHECK(machine.client().count("tilec:") == 0);
}

}  // namespace
}  // namespace tilec::test
