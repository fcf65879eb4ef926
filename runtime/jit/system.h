// What the run time takes from the operating system.
#pragma once

#include <string>
#include <vector>

namespace tilec::jit {

/// Every environment variable that tilec reads. One that is not set is empty.
struct Environment {
  std::string cache_folder, cache_size, cache_url;  // TILEC_CACHE_DIR, TILEC_CACHE_SIZE, TILEC_CACHE_URL
  std::string log;                                  // TILEC_LOG
  std::string tune;                                 // TILEC_TUNE
  std::string line_info;                            // TILEC_LINE_INFO
  std::string cuda_home, cuda_path;                 // CUDA_HOME, CUDA_PATH
  std::string rocm_path;                            // ROCM_PATH
  std::string conda_prefix, virtual_env;            // CONDA_PREFIX, VIRTUAL_ENV
  std::string library_path;                         // LD_LIBRARY_PATH
  std::string home, cache_home;                     // HOME, XDG_CACHE_HOME
};

const Environment& environment();

/// Whether a variable that is a switch is set to anything but 0.
inline bool is_on(const std::string& value) { return !value.empty() && value != "0"; }

/// Writes one line to standard error.
void say(const std::string& line);
/// Writes a diagnostic there, unless this process has already.
void say_once(const std::string& lines);
/// Says a line, if TILEC_LOG asks for it.
void log(const std::string& line);

/// The linker's digest of the program or library that holds this address, or nothing if it has none.
std::string build_id(const void* address);

/// Changes when the file does. Empty if there is no such file.
std::string file_stamp(const std::string& path);

/// Up to `most` bytes, from `start` on. Throws an Error that gives the cause.
std::string read_file(const std::string& path, size_t start = 0, size_t most = std::string::npos);

/// A shared library, which is never unloaded.
class Library {
 public:
  /// Tries the loader's own search, then each folder.
  explicit Library(const std::string& name, const std::vector<std::string>& folders = {});
  /// Of several versions, the one that the process has loaded already, or else the first that can be found.
  static Library one_of(const std::vector<std::string>& names, const std::vector<std::string>& folders);

  explicit operator bool() const { return handle_ != nullptr; }
  /// Why the loader's own search failed.
  const std::string& failure() const { return failure_; }
  std::string path() const;
  std::string folder() const;

  /// Converts to a pointer to any function.
  struct Entry {
    void* address;
    template <class Function>
    operator Function*() const {
      return reinterpret_cast<Function*>(address);
    }
  };
  /// Throws an Error if there is no such function.
  Entry operator[](const std::string& function) const;

 private:
  std::string name_, failure_;
  void* handle_;
};

class Stopwatch {
 public:
  double seconds() const { return now() - start_; }

 private:
  static double now();

  double start_ = now();
};

}  // namespace tilec::jit
