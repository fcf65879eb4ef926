// Compiles a source for the host, loads it, and connects it to a Machine.
#include "emulator/emulator.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <iterator>

#include "emulator/hooks.h"

namespace tilec::emulator {
namespace {

namespace fs = std::filesystem;

constexpr const char* common_shim =
#include "emulator/shim/common.h.inc"
    ;
constexpr const char* cuda_shim =
#include "emulator/shim/cuda.h.inc"
    ;
constexpr const char* hip_shim =
#include "emulator/shim/hip.h.inc"
    ;

// Unoptimised, so that every access and call in the source is one in the object, and compiling is quick. The thread
// sanitizer's instrumentation announces loads and stores to the hooks; its run-time library is not linked.
constexpr std::array compile_flags = {"-std=c++20",
                                      "-O0",
                                      "-g1",
                                      "-w",
                                      "-Wno-psabi",
                                      "-pipe",
                                      "-fPIC",
                                      "-shared",
                                      "-nostdlib",
                                      "-fvisibility=hidden",
                                      "-fno-gnu-unique",
                                      "-fno-exceptions",
                                      "-fno-omit-frame-pointer",
                                      "-fno-stack-protector",
                                      "-fno-strict-aliasing",
                                      "-fwrapv",
                                      "-ffp-contract=off",
                                      "-ftrivial-auto-var-init=pattern",
                                      "-fsanitize=thread,bounds,integer-divide-by-zero",
                                      "--param=tsan-instrument-func-entry-exit=0",
                                      "-Wl,-Bsymbolic",
                                      "-l:libm.so.6",
                                      "-lgcc"};

constexpr int max_threads = 1024, max_cluster = 8, nvidia_shared_bytes = 227 << 10, amd_shared_bytes = 64 << 10;

int lanes_of(Family family) { return family == Family::cdna ? 64 : 32; }

class TemporaryFolder {
 public:
  explicit TemporaryFolder(const fs::path& parent) : path_(parent / "tilec-XXXXXX") {
    if (mkdtemp(path_.data()) == nullptr) throw Error({}, "cannot create a folder in {}", parent.string());
  }
  ~TemporaryFolder() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;

  std::string file(const std::string& name) const { return path_ + "/" + name; }

  std::string write(const std::string& name, const std::string& contents) const {
    if (!(std::ofstream(file(name)) << contents << std::flush)) throw Error({}, "cannot write {}", file(name));
    return file(name);
  }

 private:
  std::string path_;
};

struct Outcome {
  bool succeeded;
  std::string output;
};

Outcome run_tool(std::vector<std::string> command) {
  const TemporaryFolder folder(fs::temp_directory_path());
  const std::string log = folder.file("output");
  std::vector<char*> arguments(command.size() + 1);
  for (std::size_t i = 0; i < command.size(); ++i) arguments[i] = command[i].data();
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log.c_str(), O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  pid_t child = 0;
  const bool started = posix_spawnp(&child, arguments[0], &actions, nullptr, arguments.data(), environ) == 0;
  posix_spawn_file_actions_destroy(&actions);
  if (!started) return {false, text("cannot run {}", command[0])};
  int status = -1;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  std::ifstream file(log);
  return {status == 0, {std::istreambuf_iterator<char>(file), {}}};
}

std::string run_compiler(std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), TILEC_HOST_COMPILER);
  Outcome outcome = run_tool(std::move(arguments));
  if (!outcome.succeeded) throw Error({}, "the emulator cannot compile the kernel for the host:\n{}", outcome.output);
  return std::move(outcome.output);
}

}  // namespace

Family family_of(const std::string& architecture) {
  if (architecture.starts_with("gfx9")) return Family::cdna;
  if (architecture.starts_with("gfx11")) return Family::rdna3;
  return architecture.starts_with("gfx12") ? Family::rdna4 : Family::nvidia;
}

struct Program::Library {
  std::shared_ptr<const SourceFile> source;
  Family family;
  TemporaryFolder folder;
  std::vector<AsmStatement> statements;
  std::string path;
  std::unique_ptr<void, int (*)(void*)> handle{nullptr, dlclose};
  Buffer object;

  Library(const std::string& device_text, Family family, const Cache& cache)
      : source(std::make_shared<SourceFile>(
            SourceFile{family == Family::nvidia ? "kernel.cu" : "kernel.hip", device_text})),
        family(family),
        folder(fs::temp_directory_path()) {
    compile(cache);
    load();
  }

  void compile(const Cache& cache) {
    const std::string whole =
        text("#define EMU_LANES {}u\n#line 1 \"shim\"\n{}{}\n#line 1 \"{}\"\n{}\n", lanes_of(family), common_shim,
             family == Family::nvidia ? cuda_shim : hip_shim, source->path, source->text);
    const std::string preprocessed = run_compiler({"-std=c++20", "-w", "-E", folder.write("device.cpp", whole)});
    HostSource host = rewrite_for_host(preprocessed.substr(preprocessed.find("# 1 \"shim\"")));
    host.text += hook_definitions();
    statements = std::move(host.statements);
    std::vector<std::string> arguments(compile_flags.begin(), compile_flags.end());
    const std::string recipe = TILEC_HOST_COMPILER + join(arguments) + host.text;
    const auto make = [&] {
      arguments.insert(arguments.begin(), {folder.write("host.ii", host.text), "-o", folder.file("made.so")});
      run_compiler(arguments);
      std::ifstream made(folder.file("made.so"), std::ios::binary);
      return std::string(std::istreambuf_iterator<char>(made), {});
    };
    path = folder.write("kernel.so", cache ? cache(recipe, make) : make());
  }

  void load() {
    handle.reset(dlopen(path.c_str(), RTLD_NOW));
    if (!handle) throw Error({}, "the emulator cannot load the kernel: {}", dlerror());
    auto* hooks = static_cast<void***>(dlsym(handle.get(), "emu_hooks"));
    fill_hook_table(*hooks);
    Dl_info info;
    dladdr(static_cast<void*>(hooks), &info);
    // The constants lie between the object's start and its writable data.
    object = {info.dli_fbase,
              static_cast<std::size_t>(reinterpret_cast<char*>(hooks) - static_cast<char*>(info.dli_fbase))};
  }

  Span locate(Site site) const {
    const std::string place = run_tool({"addr2line", "-s", "-e", path, text("{:#x}", site)}).output;
    if (site == 0 || !place.starts_with(source->path + ":")) return {};
    Span span{source, static_cast<int>(std::strtol(place.c_str() + source->path.size() + 1, nullptr, 10)), 1};
    span.column += static_cast<int>(source_line(span).find_first_not_of(' '));
    return span;
  }
};

Program::Program(const std::string& source, Family family, const Cache& cache)
    : library_(std::make_shared<Library>(source, family, cache)) {}

Statistics Program::launch(const std::string& entry, std::int64_t blocks, int threads, int shared_bytes,
                           void** arguments, const std::vector<Buffer>& buffers, std::uint64_t seed) const {
  const auto* kernel = static_cast<const KernelRecord*>(dlsym(library_->handle.get(), ("emu_kernel_" + entry).c_str()));
  if (kernel == nullptr) throw Error({}, "there is no kernel '{}'", entry);
  const bool amd = library_->family != Family::nvidia;
  const int bound = std::max(kernel->launch_bounds[0], kernel->work_group_size[1]);
  const int cluster = std::max(kernel->cluster_dims[0], 1);
  const auto require = [&](std::int64_t value, std::int64_t least, std::int64_t most, const char* what) {
    if (value < least || value > most)
      throw Error({}, "{}: a launch takes {} to {} {}, not {}", entry, least, most, what, value);
  };
  require(blocks, 1, (std::int64_t{1} << 31) - 1, "blocks");
  require(threads, 1, bound > 0 ? std::min(bound, max_threads) : max_threads, "threads");
  require(shared_bytes, 0, amd ? amd_shared_bytes : nvidia_shared_bytes, "shared bytes");
  require(cluster, 1, max_cluster, "blocks in a cluster");
  if (blocks % cluster != 0) throw Error({}, "{}: {} blocks do not make clusters of {}", entry, blocks, cluster);

  return run_hooked({entry, kernel, blocks, threads, lanes_of(library_->family), shared_bytes, arguments, buffers,
                     library_->object, seed, [this](Site site) { return library_->locate(site); }, library_->family},
                    library_->statements);
}

}  // namespace tilec::emulator
