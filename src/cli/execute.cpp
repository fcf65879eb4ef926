// Turns failures into messages and exit statuses.
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <filesystem>

#include "cli/job.h"
#include "jit/reproducer.h"

namespace tilec::cli {
namespace {

enum Status { success, bad_input, bad_usage, internal_error };

/// The same command for a machine that has neither the files nor the GPU.
std::vector<std::string> portable(std::vector<std::string> arguments, const Job& job) {
  const Request& request = job.request;
  if (const auto file = std::find(arguments.begin() + 1, arguments.end(), request.file); file != arguments.end())
    arguments.erase(file);
  for (const std::string& binding : request.bindings) {
    if (job.stand_ins().contains(split_binding(binding).first)) std::erase(arguments, binding);
  }
  for (const auto& [name, binding] : job.stand_ins()) arguments.push_back(binding);
  if (arguments[0] != "fmt" && request.targets.empty() && request.device == "auto" && jit::gpu_count() > 0)
    arguments.insert(arguments.end(), {"--target", job.target().name});
  return arguments;
}

/// What to tell the user of the reproducer.
std::string reproduced(const Job& job, const std::vector<std::string>& arguments, const std::string& failure) try {
  if (job.request.replayed) return "";
  const std::string path = jit::save_reproducer(job.sources(), portable(arguments, job), failure);
  return path.empty() ? "" : text("; 'tilec replay {}' repeats it, and that file holds the sources", path);
} catch (const std::exception&) {
  return "";
}

int report_fault(const Job& job, const std::vector<std::string>& arguments, const std::string& failure) {
  print_diagnostic(render_diagnostic({}, "internal error", failure));
  print_diagnostic(render_diagnostic({}, "note", "this is a fault of tilec" + reproduced(job, arguments, failure)));
  return internal_error;
}

/// While it lives, a crash is reported as any other fault is.
class CrashReport {
 public:
  CrashReport(const Job& job, const std::vector<std::string>& arguments) : job_(job), arguments_(arguments) {
    static std::array<char, 1 << 18> spare;  // the crash may be the stack's overflow
    const stack_t stack{.ss_sp = spare.data(), .ss_size = spare.size()};
    sigaltstack(&stack, nullptr);
    current_ = this;
    handle(report);
  }
  ~CrashReport() { handle(SIG_DFL); }
  CrashReport(const CrashReport&) = delete;
  CrashReport& operator=(const CrashReport&) = delete;

 private:
  static void handle(void (*handler)(int)) {
    struct sigaction action = {};
    action.sa_handler = handler;
    action.sa_flags = SA_ONSTACK;
    // Not SIGABRT, which is how AMD's runtime ends a program whose own check has failed.
    for (const int signal : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) sigaction(signal, &action, nullptr);
  }

  // The heap may be damaged or locked. Then a second crash or the alarm ends the process, as the first crash would
  // have.
  static void report(int signal) {
    handle(SIG_DFL);
    alarm(10);
    std::_Exit(report_fault(current_->job_, current_->arguments_, text("tilec crashed: {}", sigdescr_np(signal))));
  }

  static inline const CrashReport* current_ = nullptr;
  const Job& job_;
  const std::vector<std::string>& arguments_;
};

}  // namespace

int execute(void (*command)(Job&), const Request& request, const std::vector<std::string>& arguments) {
  Job job(request);
  const CrashReport crash_report(job, arguments);
  try {
    command(job);
    return success;
  } catch (const UsageError& error) {
    print_diagnostic(error.what());
    return bad_usage;
  } catch (const Error& error) {
    print_diagnostic(error.what());
    return bad_input;
  } catch (const std::filesystem::filesystem_error& error) {
    print_diagnostic(Error({}, "{}: {}", error.path1().string(), error.code().message()).what());
    return bad_input;
  } catch (const std::bad_alloc&) {
    print_diagnostic(Error({}, "there is not enough memory").what());
    return bad_input;
  } catch (const std::exception& error) {
    return report_fault(job, arguments, error.what());
  }
}

}  // namespace tilec::cli
