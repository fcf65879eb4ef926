#include "jit/system.h"

#include <dlfcn.h>

#include <array>
#include <chrono>
#include <climits>
#include <fstream>
#include <system_error>

#include "tree/error.h"

namespace tilec::jit {

const Environment& environment() {
  const auto variable = [](const char* name) -> std::string {
    const char* value = std::getenv(name);
    return value != nullptr ? value : "";
  };
  static const Environment values{
      variable("TILEC_CACHE_DIR"), variable("CUDA_HOME"),   variable("CUDA_PATH"), variable("ROCM_PATH"),
      variable("CONDA_PREFIX"),    variable("VIRTUAL_ENV"), variable("HOME")};
  return values;
}

std::string read_file(const std::string& path, size_t start, size_t most) {
  std::ifstream file(path, std::ios::binary);
  if (start > 0) file.seekg(static_cast<std::streamoff>(start));
  std::string contents;
  std::array<char, 1 << 16> chunk{};
  while (file && contents.size() < most) {
    file.read(chunk.data(), static_cast<std::streamsize>(std::min(chunk.size(), most - contents.size())));
    contents.append(chunk.data(), file.gcount());
  }
  if (!file && !file.eof()) throw Error({}, "cannot read {}: {}", path, std::generic_category().message(errno));
  return contents;
}

Library::Library(const std::string& name, const std::vector<std::string>& folders)
    : name_(name), handle_(dlopen(name.c_str(), RTLD_LAZY)) {
  if (handle_ == nullptr) failure_ = dlerror();
  for (const std::string& folder : folders) {
    if (handle_ == nullptr) handle_ = dlopen(text("{}/{}", folder, name).c_str(), RTLD_LAZY);
  }
}

std::string Library::folder() const {
  std::array<char, PATH_MAX> path{};
  dlinfo(handle_, RTLD_DI_ORIGIN, path.data());
  return path.data();
}

Library::Entry Library::operator[](const std::string& function) const {
  void* address = dlsym(handle_, function.c_str());
  if (address == nullptr) throw Error({}, "{} has no function {}", name_, function).help("install a newer version");
  return {address};
}

double Stopwatch::now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace tilec::jit
