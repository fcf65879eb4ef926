// The Redis cache, against a real server and against misbehaving ones, all on the loopback address.
#include "jit/redis.h"

#include <arpa/inet.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <functional>
#include <thread>

#include "api/machine.h"
#include "tree/text.h"

namespace tilec::test {
namespace {

using namespace std::chrono_literals;

/// A port of our own, which refuses connections until something listens on it.
struct Port {
  Port() {
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    REQUIRE(bind(socket, reinterpret_cast<sockaddr*>(&address), size) == 0);
    const int reuse = 1;  // so that redis-server can take it over
    setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &reuse, sizeof reuse);
    getsockname(socket, reinterpret_cast<sockaddr*>(&address), &size);
    number = ntohs(address.sin_port);
  }
  Port(const Port&) = delete;
  Port& operator=(const Port&) = delete;
  ~Port() { close(socket); }

  std::string url(const std::string& login = ":s3cret%2F") const {
    return text("redis://{}@127.0.0.1:{}/2", login, number);
  }

  int socket = ::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  int number;
};

class Server {
 public:
  Server() {
    const std::string command =
        text("exec '{}' --bind 127.0.0.1 --port {} --save '' --requirepass s3cret/ --dir '{}' >/dev/null",
             TILEC_REDIS_SERVER, port.number, folder_.root.string());
    std::array<const char*, 4> words{"sh", "-c", command.c_str(), nullptr};
    REQUIRE(posix_spawnp(&process_, "sh", nullptr, nullptr, const_cast<char**>(words.data()), environ) == 0);
    while (!answers()) {
      REQUIRE(waitpid(process_, nullptr, WNOHANG) == 0);
      std::this_thread::sleep_for(10ms);
    }
  }
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  ~Server() {
    kill(process_, SIGKILL);
    waitpid(process_, nullptr, 0);
  }

  std::optional<std::string> ask(const std::vector<std::string>& command) const {
    return jit::Redis(port.url()).ask(command);
  }

  Port port;

 private:
  bool answers() const try { return ask({"PING"}) == "PONG"; } catch (const std::runtime_error&) {
    return false;
  }

  Machine folder_;
  pid_t process_ = 0;
};

/// A client on a new machine of the fleet.
Transcript newcomer(const std::string& url) {
  Machine machine;
  machine.variables = text("TILEC_CACHE_URL='{}'", url);
  const Transcript transcript = machine.client();
  CHECK(transcript.count("s3cret") == 0);
  return transcript;
}

Transcript info(const std::string& url) {
  Machine machine;
  machine.variables = text("TILEC_CACHE_URL='{}'", url);
  const Transcript transcript = machine.tilec("cache info");
  CHECK(transcript.count("s3cret") == 0);
  return transcript;
}

TEST_CASE("a fleet compiles once, and mends a damaged entry") {
  const Server server;
  check_client(newcomer(server.port.url()), "compiled");
  check_client(newcomer(server.port.url("default:s3cret/")), "found in Redis");
  CHECK(info(server.port.url()).count(text("redis: 127.0.0.1:{} answers", server.port.number)) == 1);

  const std::string key = server.ask({"RANDOMKEY"}).value();
  const std::string intact = server.ask({"GET", key}).value();
  std::string flipped = intact;
  flipped[flipped.size() / 2] ^= 1;
  for (const std::string& damaged : {flipped, intact.substr(0, intact.size() / 2)}) {
    server.ask({"SET", key, damaged});
    check_client(newcomer(server.port.url()), "compiled", "in Redis is damaged");
    check_client(newcomer(server.port.url()), "found in Redis");
  }

  Machine machine;
  machine.variables = "TILEC_CACHE_URL=" + server.port.url();
  check_client(machine.client(), "found in Redis");
  server.ask({"FLUSHALL"});
  check_client(machine.client(), "ready");

  check_client(newcomer(server.port.url(":wrong-s3cret")), "compiled", "refused AUTH (WRONGPASS)");
  server.ask({"CONFIG", "SET", "maxmemory", "1"});
  check_client(newcomer(server.port.url()), "compiled", "refused SET (OOM)");
}

TEST_CASE("a Redis that is absent, slow or broken costs one warning") {
  const Port port;
  const auto say = [](int link, const std::string& bytes) {
    return send(link, bytes.data(), bytes.size(), MSG_NOSIGNAL) > 0;
  };
  const auto check_against = [&](const std::string& warning, const std::function<void(int link)>& serve) {
    REQUIRE(listen(port.socket, 4) == 0);
    const std::jthread server([&] {
      const int link = accept(port.socket, nullptr, nullptr);
      std::array<char, 256> request{};
      if (recv(link, request.data(), request.size(), 0) > 0) serve(link);
      close(link);
    });
    const Transcript transcript = newcomer(port.url());
    shutdown(port.socket, SHUT_RDWR);
    check_client(transcript, "compiled", warning);
  };
  SUBCASE("absent") {
    check_client(newcomer(port.url()), "compiled", "Connection refused");
    CHECK(info(port.url()).count("Connection refused") == 1);
  }
  SUBCASE("silent") {
    check_against("did not answer within 1 s", [](int link) { recv(link, std::array<char, 1>().data(), 1, 0); });
  }
  SUBCASE("trickling") {
    check_against("did not answer within 1 s", [&](int link) {
      for (bool open = say(link, "$99999\r\n"); open; open = say(link, "x")) std::this_thread::sleep_for(50ms);
    });
  }
  SUBCASE("hanging up") {
    check_against("closed the connection", [](int /*link*/) {});
  }
  SUBCASE("no Redis") {
    check_against("Protocol error", [&](int link) { say(link, "HTTP/1.1 400 Bad Request\r\n\r\n"); });
  }
  SUBCASE("quoting the password") {
    check_against("refused AUTH (ERR)", [&](int link) { say(link, "-ERR unknown command 'AUTH' 's3cret/'\r\n"); });
  }
}

TEST_CASE("an empty password is none") {
  const Server server;
  server.ask({"CONFIG", "SET", "requirepass", ""});
  CHECK(jit::Redis(server.port.url(":")).ask({"PING"}) == "PONG");
}

TEST_CASE("a URL is read without connecting, and a malformed one is never shown") {
  CHECK(jit::Redis("redis://localhost").address() == "localhost:6379");
  CHECK(jit::Redis("redis://me:a@b:c/d@[::1]:7000/").address() == "[::1]:7000");
  for (const char* url : {"redis://:s3cret", "redis://me:s3cret", "rediss://:s3cret@localhost", "s3cret@localhost",
                          "redis://localhost?password=s3cret", "redis://:s3cret@localhost:70000", "redis://:s3cret@"}) {
    CHECK_THROWS_WITH(jit::Redis{url},
                      "TILEC_CACHE_URL is not of the form redis://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE]");
  }
  check_client(newcomer("redis://:s3cret"), "compiled", "TILEC_CACHE_URL is not of the form");
}

}  // namespace
}  // namespace tilec::test
