#include "api/machine.h"

#include <sys/wait.h>
#include <unistd.h>

#include "tree/text.h"

namespace tilec::test {

namespace fs = std::filesystem;

std::string Transcript::launch() const {
  REQUIRE_MESSAGE(count("launch: ") == 1, text);
  const size_t start = text.find("launch: ");
  return text.substr(start, text.find('\n', start) - start);
}

std::string Transcript::origin() const {
  std::vector<std::string> origins;
  for (const std::string way : {"compiled", "found on disk", "found in Redis", "ready"}) {
    origins.insert(origins.end(), count(": " + way + " "), way);
  }
  return join(origins);
}

Machine::Machine() {
  write("shared.tile", "const OFFSET = 1.0;\nfn shift(v) { return sqrt(v) + OFFSET; }\n");
  write("kernel.tile", R"(import "shared.tile";
    kernel scale<GAIN = 2>(x: f32[N]) -> (y: f32[N]) { parallel n in tiles(N) { y[n] = shift(x[n]) * GAIN + x[n]; } })");
}

std::vector<Transcript> Machine::run(int count, const std::string& program, const std::string& arguments,
                                     int status) const {
  const std::string programs = fs::read_symlink("/proc/self/exe").parent_path();
  const std::string command =
      text("cd '{}'; {} env -i {} LD_LIBRARY_PATH='{}/stand-in' TILEC_CACHE_DIR=cache TILEC_LOG=1 {} '{}/{}' {} 2>&1",
           root.string(), preamble, R"(ASAN_OPTIONS="$ASAN_OPTIONS" TSAN_OPTIONS="$TSAN_OPTIONS")", programs, variables,
           programs, program, arguments);
  std::vector<FILE*> pipes(count);
  for (FILE*& pipe : pipes) pipe = popen(command.c_str(), "r");  // NOLINT(bugprone-command-processor)
  std::vector<Transcript> transcripts;
  for (FILE* pipe : pipes) {
    std::string& printed = transcripts.emplace_back().text;
    for (int next = fgetc(pipe); next != EOF; next = fgetc(pipe)) printed += static_cast<char>(next);
    CHECK_MESSAGE(pclose(pipe) == W_EXITCODE(status, 0), printed);
  }
  return transcripts;
}

std::vector<Transcript> Machine::clients(int count, const std::string& arguments) const {
  return run(count, "test_api_client", arguments, 0);
}

Transcript Machine::tilec(const std::string& arguments, int status) const {
  return run(1, "tilec", arguments, status).front();
}

fs::path Machine::cache() const { return root / "cache" / text("user-{}", geteuid()); }

std::vector<fs::path> Machine::entries() const { return {fs::directory_iterator(cache()), fs::directory_iterator()}; }

void install_amd_card(Machine& machine, const std::string& architecture) {
  // The emulator needs a compiler; the last LD_LIBRARY_PATH hides the stand-in for NVIDIA's driver.
  const std::string programs = std::filesystem::read_symlink("/proc/self/exe").parent_path();
  machine.variables = text(R"(PATH="$PATH" LD_LIBRARY_PATH='{}/stand-in-hip' CUDA_VISIBLE_DEVICES= ARCHITECTURE={})",
                           programs, architecture);
}

const std::string& right_launch() {
  static const std::string launch = Machine().client().launch();
  return launch;
}

void check_client(const Transcript& transcript, const std::string& origin, const std::string& warning) {
  INFO(transcript.text);
  CHECK(transcript.launch() == right_launch());
  CHECK(transcript.origin() == origin);
  CHECK(transcript.count("warning") == (warning.empty() ? 0 : 1));
  if (!warning.empty()) CHECK(transcript.count(warning) == 1);
}

}  // namespace tilec::test
