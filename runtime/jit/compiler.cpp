#include "jit/compiler.h"

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <sstream>

#include "jit/archive.h"
#include "jit/driver.h"
#include "jit/system.h"

namespace tilec::jit {
namespace {

/// The two compilers have one interface under two prefixes.
struct Compiler {
  Library library;
  std::string prefix;
  std::vector<std::string> flags;

  template <class... Arguments>
  int call(const std::string& function, Arguments... arguments) const {
    int (*const entry)(Arguments...) = library[prefix + function];
    return entry(arguments...);
  }

  std::pair<int, int> version() const {
    std::pair<int, int> version;
    call("Version", &version.first, &version.second);
    return version;
  }

  /// The same on every machine that has this build. One with no ID is known by its file's full name and size.
  std::string build() const {
    if (std::string id = build_id(library[prefix + "Version"].address); !id.empty()) return id;
    const std::filesystem::path file = std::filesystem::canonical(library.path());
    return text("{} {}", file.filename().string(), std::filesystem::file_size(file));
  }

  /// One of a program's products, by the name of the function that copies it.
  std::string fetch(void* program, const std::string& product) const {
    size_t size = 0;
    call("Get" + product + "Size", program, &size);
    std::string bytes(size, '\0');
    if (size > 0) call("Get" + product, program, bytes.data());
    return bytes;
  }
};

std::vector<std::string> under(const std::vector<std::string>& prefixes, const std::string& folder) {
  std::vector<std::string> folders;
  for (const std::string& prefix : prefixes) {
    if (!prefix.empty()) folders.push_back(text("{}/{}", prefix, folder));
  }
  return folders;
}

std::vector<std::string> nvrtc_folders(int major) {
  const Environment& set = environment();
  std::vector<std::string> folders = under({set.cuda_home, set.cuda_path, "/usr/local/cuda"}, "lib64");
  const std::string user = set.home.empty() ? "" : set.home + "/.local";
  for (const std::string& lib :
       under({set.virtual_env, set.conda_prefix, user, "/usr/local", TILEC_DEPENDENCY_PREFIX}, "lib")) {
    folders.push_back(lib);
    std::error_code absent;
    for (const auto& python : std::filesystem::directory_iterator(lib, absent)) {
      if (!python.path().filename().string().starts_with("python3")) continue;
      for (const char* packages : {"site-packages", "dist-packages"}) {
        folders.push_back(python.path() / packages / "nvidia" / (major == 12 ? "cuda_nvrtc" : "cu13") / "lib");
      }
    }
  }
  return folders;
}

Compiler load_nvrtc(int major) {
  Compiler nvrtc{
      Library(text("libnvrtc.so.{}", major), nvrtc_folders(major)), "nvrtc", {"--std=c++17", "--ptxas-options=-v"}};
  if (!nvrtc.library) return nvrtc;
  const std::pair version = nvrtc.version();
  // NVRTC opens this by its bare name, which finds it outside the loader's path only if it is loaded already.
  const Library builtins(text("{}/libnvrtc-builtins.so.{}.{}", nvrtc.library.folder(), version.first, version.second));
  // Textures and the device's runtime library take a sixth of a small kernel's time to declare.
  if (version >= std::pair{12, 4}) nvrtc.flags.emplace_back("--minimal");
  // Its cache would start the driver, and keeps no log.
  if (version >= std::pair{12, 9}) nvrtc.flags.emplace_back("--no-cache");
  return nvrtc;
}

Compiler load_hiprtc(int major) {
  const Environment& set = environment();
  return {Library(text("libhiprtc.so.{}", major),
                  under({set.rocm_path, "/opt/rocm", set.conda_prefix, TILEC_DEPENDENCY_PREFIX}, "lib")),
          "hiprtc",
          // A loop that LLVM finds too long to unroll would leave its arrays in memory.
          {"-std=c++20", "--hiprtc-no-builtin-header", "-Rpass-analysis=kernel-resource-usage", "-mllvm",
           "-pragma-unroll-threshold=1000000"}};
}

/// The major version LATEST, if the driver can load its code and it is installed, and else the one before.
template <Compiler (*load)(int major), int LATEST>
const Compiler& one_of_two(int newest) {
  if (newest >= LATEST) {
    static const Compiler latest = load(LATEST);
    if (latest.library) return latest;
  }
  static const Compiler earlier = load(LATEST - 1);
  return earlier;
}

const Compiler& compiler_of(Vendor vendor, int newest) {
  return vendor == Vendor::amd ? one_of_two<load_hiprtc, 7>(newest) : one_of_two<load_nvrtc, 13>(newest);
}

std::string_view after(std::string_view line, std::string_view label) {
  const size_t at = line.find(label);
  return at == std::string_view::npos ? "" : line.substr(at + label.size());
}

int number_after(std::string_view line, std::string_view label) {
  const std::string_view rest = after(line, label);
  int number = 0;
  std::from_chars(rest.data(), rest.data() + rest.size(), number);
  return number;
}

int number_before(std::string_view line, std::string_view label) {
  const size_t at = line.find(label);
  if (at == std::string_view::npos) return 0;
  return number_after(line.substr(line.find_last_not_of("0123456789", at - 1) + 1), "");
}

/// Reads either compiler's account of each function.
void read_log(const std::string& log, Binary& binary) {
  std::istringstream lines(log);
  for (std::string line; std::getline(lines, line);) {
    if (!after(line, "warning ").empty() || !after(line, "warning:").empty() || !after(line, "(C75").empty()) {
      binary.notes.push_back(line);
      continue;
    }
    for (const char* label : {"Compiling entry function '", "Function Name: "}) {
      const std::string_view rest = after(line, label);
      if (!rest.empty()) binary.resources.push_back({std::string(rest.substr(0, rest.find_first_of("' ")))});
    }
    if (binary.resources.empty()) continue;
    Resources& used = binary.resources.back();
    used.registers += number_after(line, ": Used ") + number_after(line, " VGPRs: ") + number_after(line, " AGPRs: ");
    used.spill_bytes += number_before(line, " bytes spill stores") + 4 * number_after(line, "VGPRs Spill: ");
    used.stack_bytes += number_before(line, " bytes stack frame") + number_after(line, "ScratchSize [bytes/lane]: ");
  }
}

const Compiler& compiler_for(const Target& target, const CompileOptions& options) {
  const bool amd = target.vendor == Vendor::amd;
  const Compiler& compiler = compiler_of(target.vendor, options.newest);
  if (!compiler.library && amd) {
    throw Error({}, "cannot load HIPRTC {}: {}", options.newest < 7 ? "6" : "6 or 7", compiler.library.failure())
        .help("install ROCm and set ROCM_PATH, or run 'conda install -c conda-forge hip-runtime-amd=6'");
  }
  if (!compiler.library) {
    const bool old = options.newest < 13;
    throw Error({}, "cannot load NVRTC {}: {}", old ? "12" : "12 or 13", compiler.library.failure())
        .help("set CUDA_HOME to a CUDA toolkit, or run 'pip install nvidia-cuda-nvrtc{}'", old ? "-cu12" : "");
  }
  return compiler;
}

std::vector<std::string> flags_for(const Target& target, const CompileOptions& options) {
  const bool amd = target.vendor == Vendor::amd;
  if (amd && options.ptx) throw Error({}, "PTX is for NVIDIA's targets, and {} is AMD's", target.name);
  // HIPRTC crashes on an architecture that it does not know, so only one from tilec's own table may reach it.
  const std::string& architecture = amd ? target_named(target.name).architecture : target.architecture;
  std::vector<std::string> flags = compiler_for(target, options).flags;
  if (amd) {
    flags.push_back("--offload-arch=" + architecture);
  } else {
    flags.push_back(text("--gpu-architecture={}_{}", options.ptx ? "compute" : "sm", after(architecture, "sm_")));
  }
  if (!options.fma) flags.emplace_back(amd ? "-ffp-contract=off" : "--fmad=false");
  if (options.line_info) flags.emplace_back(amd ? "-gline-tables-only" : "--generate-line-info");
  return flags;
}

}  // namespace

bool has_compiler(Vendor vendor) { return static_cast<bool>(compiler_of(vendor, CompileOptions{}.newest).library); }

std::string compiler_path(const Target& target, const CompileOptions& options) {
  return compiler_for(target, options).library.path();
}

int compiler_version(const Target& target, const CompileOptions& options) {
  const auto [major, minor] = compiler_for(target, options).version();
  return 1000 * major + 10 * minor;
}

Binary compile_cached(const std::string& source, const Target& target, const CompileOptions& options) {
  const std::vector<std::string> flags = flags_for(target, options);
  const Binary format{.resources = {Resources{}}};
  const Key key = key_of(std::string(TILEC_VERSION), format, compiler_for(target, options).build(), flags, source);
  return from_bytes<Binary>(cached(key, Sharing::fleet, "a binary for " + target.name,
                                   [&] { return to_bytes(compile(source, target, options)); }));
}

Binary compile(const std::string& source, const Target& target, const CompileOptions& options) {
  const bool amd = target.vendor == Vendor::amd;
  const std::vector<std::string> flags = flags_for(target, options);
  const Compiler& compiler = compiler_for(target, options);
  std::vector<const char*> pointers(flags.size());
  std::ranges::transform(flags, pointers.begin(), &std::string::c_str);

  void* program = nullptr;
  const char** const no_headers = nullptr;
  int status = compiler.call("CreateProgram", &program, source.c_str(), amd ? "kernel.hip" : "kernel.cu", 0, no_headers,
                             no_headers);
  if (status != 0) throw Error({}, "{}CreateProgram failed with status {}", compiler.prefix, status);
  const auto destroy = [&](void* made) { compiler.call("DestroyProgram", &made); };
  const std::unique_ptr<void, decltype(destroy)> owner(program, destroy);

  status = compiler.call("CompileProgram", program, static_cast<int>(pointers.size()), pointers.data());
  std::string log = compiler.fetch(program, "ProgramLog");
  std::erase(log, '\0');
  if (status == cuda::invalid_option || (status != 0 && log.empty())) {
    throw Error({}, "{} cannot compile for {} (status {}) {}", compiler.prefix, target.name, status, log)
        .help("it needs a version that knows this target, and a temporary folder that it can write in");
  }
  if (status != 0 && target.name == "sm_89" && compiler.version() < std::pair{12, 4} &&
      source.find("f8e") != std::string::npos) {
    throw Error({}, "NVRTC 12.{} lacks the fp8 instructions of sm_89", compiler.version().second)
        .help("install NVRTC 12.4 or later, or use the target sm_86");
  }
  if (status != 0) throw InternalError("{} refused the printed source:\n{}", compiler.prefix, log);

  Binary binary{compiler.fetch(program, amd ? "Code" : options.ptx ? "PTX" : "CUBIN"), {}, {}};
  if (options.ptx) std::erase(binary.image, '\0');
  read_log(log, binary);
  return binary;
}

}  // namespace tilec::jit
