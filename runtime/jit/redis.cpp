#include "jit/redis.h"

#include <hiredis/hiredis.h>
#include <sys/mman.h>
#include <unistd.h>

#include <charconv>
#include <csignal>
#include <future>
#include <thread>

#include "jit/system.h"
#include "tree/error.h"

// conda-forge has hiredis only as a shared library. It is carried here, so that no machine has to install it.
asm(".pushsection .rodata\n"
    "tilec_hiredis_start: .incbin \"" TILEC_HIREDIS
    "\"\n"
    "tilec_hiredis_end:\n"
    ".popsection");
extern "C" __attribute__((visibility("hidden"))) const char tilec_hiredis_start[], tilec_hiredis_end[];

namespace tilec::jit {
namespace {

constexpr std::chrono::seconds patience{1};

Library load_hiredis() {
  // The file stays open: the loader knows a library by its path, which another file would otherwise get.
  const int file = memfd_create("hiredis", MFD_CLOEXEC);
  const ssize_t size = tilec_hiredis_end - tilec_hiredis_start;
  if (file < 0 || write(file, tilec_hiredis_start, size) != size) {
    throw std::system_error(errno, std::generic_category(), "cannot unpack hiredis");
  }
  Library library(text("/proc/self/fd/{}", file));
  if (!library) throw std::runtime_error(library.failure());
  return library;
}

struct Hiredis {
  Library library = load_hiredis();
  decltype(&redisConnectWithTimeout) connect = library["redisConnectWithTimeout"];
  decltype(&redisSetTimeout) set_timeout = library["redisSetTimeout"];
  decltype(&redisCommandArgv) command = library["redisCommandArgv"];
  decltype(&freeReplyObject) free_reply = library["freeReplyObject"];
  decltype(&redisFree) free = library["redisFree"];
};

/// Shows nothing of the URL, since any part of a malformed one may be the password.
std::runtime_error malformed() {
  return std::runtime_error("TILEC_CACHE_URL is not of the form redis://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE]");
}

uint16_t number_in(std::string_view digits, int base = 10) {
  uint16_t number = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), number, base);
  if (error != std::errc() || end != digits.end()) throw malformed();
  return number;
}

std::string percent_decoded(std::string_view encoded) {
  std::string decoded;
  for (size_t i = 0; i < encoded.size(); ++i) {
    const bool escape =
        encoded[i] == '%' && i + 2 < encoded.size() && isxdigit(encoded[i + 1]) != 0 && isxdigit(encoded[i + 2]) != 0;
    decoded += escape ? static_cast<char>(number_in(encoded.substr(i + 1, 2), 16)) : encoded[i];
    if (escape) i += 2;
  }
  return decoded;
}

}  // namespace

Redis::Redis(std::string_view url) {
  constexpr std::string_view scheme = "redis://";
  constexpr size_t none = std::string_view::npos;
  if (!url.starts_with(scheme)) throw malformed();
  url.remove_prefix(scheme.size());
  if (const size_t at = url.rfind('@'); at != none) {
    std::vector<std::string>& login = greetings_.emplace_back(1, "AUTH");
    const size_t colon = url.substr(0, at).find(':');
    if (colon != none && colon > 0) login.push_back(percent_decoded(url.substr(0, colon)));
    login.push_back(percent_decoded(url.substr(0, at).substr(colon == none ? 0 : colon + 1)));
    // A server that wants no password refuses even an empty one.
    if (login.size() == 2 && login.back().empty()) greetings_.pop_back();
    url.remove_prefix(at + 1);
  }
  if (const size_t slash = url.find('/'); slash != none) {
    if (slash + 1 < url.size()) greetings_.push_back({"SELECT", std::to_string(number_in(url.substr(slash + 1)))});
    url = url.substr(0, slash);
  }
  if (const size_t colon = url.rfind(':'); colon != none && !url.ends_with(']')) {
    port_ = number_in(url.substr(colon + 1));
    url = url.substr(0, colon);
  }
  const bool is_ipv6 = url.starts_with('[') && url.ends_with(']');
  host_ = is_ipv6 ? url.substr(1, url.size() - 2) : url;
  if (host_.empty() || host_.find_first_of(is_ipv6 ? "?#" : "?#:") != none) throw malformed();
}

std::string Redis::address() const {
  return host_.find(':') == std::string::npos ? text("{}:{}", host_, port_) : text("[{}]:{}", host_, port_);
}

std::optional<std::string> Redis::ask(const std::vector<std::string>& command) const {
  // The socket's own time limits bound neither the look-up of a name nor a reply that trickles in.
  std::packaged_task<std::optional<std::string>()> task([server = *this, command] {
    sigset_t all;  // hiredis raises SIGPIPE if the server hangs up
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, nullptr);
    return server.converse(command);
  });
  const auto reply = task.get_future().share();
  std::thread(std::move(task)).detach();
  if (reply.wait_for(patience) == std::future_status::timeout) {
    throw std::runtime_error(text("{} did not answer within {} s", address(), patience.count()));
  }
  try {
    return reply.get();
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(error.what());  // a copy, so that the two threads share nothing from here on
  }
}

std::optional<std::string> Redis::converse(const std::vector<std::string>& command) const {
  static const Hiredis& hiredis = *new Hiredis;  // an abandoned thread may use it while the process exits
  const timeval limit{2 * patience.count(), 0};
  const std::unique_ptr<redisContext, decltype(hiredis.free)> link(hiredis.connect(host_.c_str(), port_, limit),
                                                                   hiredis.free);
  if (!link) throw std::bad_alloc();
  const auto lost = [&] { return std::runtime_error(text("{}: {}", address(), link->errstr)); };
  if (link->err != 0 || hiredis.set_timeout(link.get(), limit) != REDIS_OK) throw lost();

  const auto send = [&](const std::vector<std::string>& words) -> std::optional<std::string> {
    std::vector<const char*> starts;
    std::vector<size_t> sizes;
    for (const std::string& word : words) {
      starts.push_back(word.data());
      sizes.push_back(word.size());
    }
    const std::unique_ptr<void, decltype(hiredis.free_reply)> owner(
        hiredis.command(link.get(), static_cast<int>(words.size()), starts.data(), sizes.data()), hiredis.free_reply);
    const auto* reply = static_cast<const redisReply*>(owner.get());
    if (reply == nullptr) throw lost();
    if (reply->str == nullptr) return std::nullopt;
    std::string answer(reply->str, reply->len);
    if (reply->type != REDIS_REPLY_ERROR) return answer;
    // Only the error's code is shown: the rest may quote the command, and so the password.
    const std::string code = answer.substr(0, answer.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ"));
    throw std::runtime_error(text("{} refused {} ({})", address(), words.front(), code));
  };
  for (const std::vector<std::string>& greeting : greetings_) send(greeting);
  return send(command);
}

}  // namespace tilec::jit
