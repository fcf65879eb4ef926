#include "jit/system.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/stat.h>

#include <array>
#include <chrono>
#include <climits>
#include <cstring>
#include <fstream>
#include <mutex>
#include <set>
#include <span>
#include <system_error>

#include "tree/error.h"

namespace tilec::jit {

const Environment& environment() {
  const auto variable = [](const char* name) -> std::string {
    const char* value = std::getenv(name);
    return value != nullptr ? value : "";
  };
  static const Environment values{variable("TILEC_CACHE_DIR"),
                                  variable("TILEC_CACHE_SIZE"),
                                  variable("TILEC_CACHE_URL"),
                                  variable("TILEC_LOG"),
                                  variable("TILEC_TUNE"),
                                  variable("TILEC_LINE_INFO"),
                                  variable("CUDA_HOME"),
                                  variable("CUDA_PATH"),
                                  variable("ROCM_PATH"),
                                  variable("CONDA_PREFIX"),
                                  variable("VIRTUAL_ENV"),
                                  variable("LD_LIBRARY_PATH"),
                                  variable("HOME"),
                                  variable("XDG_CACHE_HOME")};
  return values;
}

void say(const std::string& line) { std::fputs(text("tilec: {}\n", line).c_str(), stderr); }

void say_once(const std::string& lines) {
  static std::mutex mutex;
  static std::set<std::string> said;
  const std::scoped_lock lock(mutex);
  if (said.insert(lines).second) std::fputs(lines.c_str(), stderr);
}

void log(const std::string& line) {
  if (is_on(environment().log)) say(line);
}

std::string build_id(const void* address) {
  Dl_info object{};
  if (dladdr(address, &object) == 0) return "";
  const auto* image = static_cast<const char*>(object.dli_fbase);
  const auto* header = static_cast<const Elf64_Ehdr*>(object.dli_fbase);
  const uintptr_t origin = header->e_type == ET_EXEC ? 0 : reinterpret_cast<uintptr_t>(image);
  for (const Elf64_Phdr& segment :
       std::span(reinterpret_cast<const Elf64_Phdr*>(image + header->e_phoff), header->e_phnum)) {
    if (segment.p_type != PT_NOTE) continue;
    const size_t unit = std::max<size_t>(segment.p_align, 4);
    const auto aligned = [&](size_t offset) { return (offset + unit - 1) / unit * unit; };
    const auto* notes = reinterpret_cast<const char*>(origin + segment.p_vaddr);
    for (size_t at = 0; at < segment.p_memsz;) {
      const auto* note = reinterpret_cast<const Elf64_Nhdr*>(notes + at);
      const size_t description = aligned(at + sizeof *note + note->n_namesz);
      if (note->n_type == NT_GNU_BUILD_ID && std::strcmp(notes + at + sizeof *note, ELF_NOTE_GNU) == 0) {
        return {notes + description, note->n_descsz};
      }
      at = aligned(description + note->n_descsz);
    }
  }
  return "";
}

std::string file_stamp(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return "";
  return text("{} {} {}", status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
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

Library Library::one_of(const std::vector<std::string>& names, const std::vector<std::string>& folders) {
  for (const std::string& name : names) {
    if (dlopen(name.c_str(), RTLD_LAZY | RTLD_NOLOAD) != nullptr) return Library(name);
  }
  for (const std::string& name : names) {
    if (Library library(name, folders); library) return library;
  }
  return Library(names.front());
}

std::string Library::path() const {
  const link_map* loaded = nullptr;
  dlinfo(handle_, RTLD_DI_LINKMAP, static_cast<void*>(&loaded));
  return loaded->l_name;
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
