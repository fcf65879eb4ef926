#include <malloc.h>

#include <CLI/CLI.hpp>

#include "cli/request.h"
#include "jit/cache.h"
#include "jit/reproducer.h"

namespace tilec::cli {
namespace {

/// An option that may be repeated, with one value each time.
CLI::Option* add_list(CLI::App& command, const std::string& names, std::vector<std::string>& values,
                      const std::string& kind, const std::string& help) {
  return command.add_option(names, values, help)->allow_extra_args(false)->type_name(kind);
}

void add_common_options(CLI::App& command, Request& request) {
  command.add_option("FILE", request.file, "A .tile file")->required();
  command.add_option("BINDINGS", request.bindings, "Sizes and arguments, such as M=4096 or x=x.npy")
      ->type_name("NAME=VALUE");
  add_list(command, "-k,--kernel", request.kernels, "KERNEL", "Which kernel");
  add_list(command, "-D,--define", request.defines, "NAME=VALUE", "Set a compile-time parameter");
  add_list(command, "-I,--include", request.include_directories, "DIR", "Look for imports here too");
  add_list(command, "--set", request.settings, "KNOB=VALUE", "A line of a schedule, such as m.tile=128");
  add_list(command, "--schedule", request.schedules, "FILE", "A file of schedules, which come before the kernel's own");
  add_list(command, "--target", request.targets, "TARGET", "Such as sm_90 or gfx942; by default, the GPU present")
      ->delimiter(',');
  command.add_flag("--precise", request.precise, "Correctly rounded division, and the library's math functions");
  command.add_flag("--no-fma", request.no_fma, "Never fuse a product with a sum");
  command.add_flag("--line-info", request.line_info, "Let profilers and debuggers show the .tile file's lines");
  command.add_flag("--time-passes", request.time_passes, "Print how long each pass takes");
  add_list(command, "--dump", request.dumps, "PASS|all", "Print the kernel after a pass")->delimiter(',');
}

void add_source_option(CLI::App& command, Request& request) {
  command.add_option("--source", request.source, "Save the device source that is compiled")->type_name("FILE");
}

void add_running_options(CLI::App& command, Request& request) {
  command.add_option("--inputs", request.inputs, "Take inputs by name from a file")->type_name("x.safetensors");
  command.add_option("--device", request.device, "auto, gpu, cpu or emulate:TARGET")->type_name("DEVICE");
  command.add_option("--seed", request.seed, "Of the random inputs, and of the emulator's order of warps");
  command.add_flag("--check", request.check, "Compare the results with the interpreter's");
  add_source_option(command, request);
}

void add_tuning_options(CLI::App& command, Request& request) {
  jit::Search& search = request.search;
  command.add_option("-o,--output", request.output, "Add the best schedule to this file")->type_name("tuned.tile");
  command.add_option("--inputs", request.inputs, "Take inputs by name from a file")->type_name("x.safetensors");
  command.add_option("--seed", request.seed, "Of the search, and of the random inputs");
  command.add_option("--seconds", search.seconds, "How long to search; by default, 15")->check(CLI::PositiveNumber);
  command.add_option("--trials", search.trials, "Stop after this many schedules")->check(CLI::NonNegativeNumber);
  add_list(command, "--try", search.schedules, "'m.tile=64; warps=4'", "Time this schedule first");
  command.add_flag("--warm", search.is_warm, "Time with the tensors in the L2 cache");
  command.add_flag("--random", search.is_random, "Draw schedules at random, and do not breed them");
  command.add_flag("!--unguided", search.is_guided, "Take no advice from the cost model");
  command.add_option("--log", request.log, "Save each schedule and its time, as lines of JSON")->type_name("FILE");
}

/// A reproducer may come from anybody, so it writes none of the files that it names.
Request without_files(Request request, std::shared_ptr<const jit::Sources> sources) {
  request.replayed = std::move(sources);
  request.prints = true;
  for (std::string* path : {&request.output, &request.header, &request.depfile, &request.flags, &request.source,
                            &request.inputs, &request.log})
    path->clear();
  if (!request.unused.empty()) request.unused = "/dev/null";
  return request;
}

int main(const std::vector<std::string>& arguments, const std::shared_ptr<const jit::Sources>& replayed = nullptr) {
  CLI::App app("Compiles tile programs to CUDA and HIP.", "tilec");
  app.set_version_flag("--version", "tilec " TILEC_VERSION);
  app.require_subcommand(0, 1);
  Request request;
  void (*chosen)(Job&) = nullptr;
  const auto add_command = [&](const std::string& name, void (*command)(Job&), const std::string& help) -> CLI::App& {
    CLI::App& added = *app.add_subcommand(name, help)->callback([&chosen, command] { chosen = command; });
    add_common_options(added, request);
    return added;
  };

  CLI::App& emitting = add_command("emit", emit, "Print CUDA or HIP, with a launcher that C can call");
  emitting.add_option("-o,--output", request.output, "By default, standard output")->type_name("out.cu");
  emitting.add_option("--header", request.header, "Also write the launchers' declarations")->type_name("out.h");
  emitting.add_option("--depfile", request.depfile, "Also write the files read, as a Make rule")
      ->type_name("out.d")
      ->needs("--output");
  emitting.add_option("--flags", request.flags, "Also write the options for nvcc or hipcc")->type_name("FILE");
  emitting.add_option("--unused", request.unused, "List the names given that the file lacks, and do not refuse them")
      ->type_name("FILE");
  add_list(emitting, "--shape", request.shapes, "M=16,N=4096", "Add a variant that is scheduled for these sizes");
  emitting.add_option("--prefix", request.prefix, "Start every external name with this")->type_name("NAME");

  CLI::App& compiling = add_command("compile", compile, "Compile, and print registers, spills and shared memory");
  compiling.add_option("-o,--output", request.output, "A .cubin, .hsaco or .ptx file")->type_name("FILE");
  add_source_option(compiling, request);

  CLI::App& running = add_command("run", run, "Run a kernel on files or on random data");
  running.add_option("-o,--out", request.output, "Save the results")->type_name("DIR|y.safetensors");
  add_running_options(running, request);

  add_running_options(add_command("bench", bench, "Time a kernel"), request);
  add_command("explain", explain, "Say what the compiler makes of a kernel, and what holds it back")
      .add_option("--svg", request.output, "Also draw the layouts and swizzles")
      ->type_name("DIR");
  add_tuning_options(add_command("tune", tune, "Search for the fastest schedule, on a GPU"), request);
  add_command("check", check, "Report a file's errors; with --target, also those of scheduling");

  std::vector<std::string> files;
  CLI::App& formatting = *app.add_subcommand("fmt", "Give files the usual spacing and indentation, in place");
  formatting.add_option("FILE", files, ".tile files")->required();
  formatting.add_flag("--stdout", request.prints, "Print the result instead");
  formatting.add_flag("--check", request.check, "Change nothing, and fail if a file would change")
      ->excludes("--stdout");

  CLI::App& replaying = *app.add_subcommand("replay", "Repeat a fault of tilec; further options join the saved ones");
  replaying.prefix_command()
      ->disabled(replayed != nullptr)
      ->add_option("FILE", request.file, "A reproducer")
      ->required();

  CLI::App& caching =
      *app.add_subcommand("cache", "Describe or empty the cache of compiled kernels")->require_subcommand(1);
  caching.disabled(replayed != nullptr);
  caching.add_subcommand("info", "Say where the caches are, and what they hold")->callback([] {
    std::cout << jit::describe_caches();
  });
  caching.add_subcommand("clear", "Empty the disk cache")->callback([] { std::cout << jit::clear_disk_cache(); });

  constexpr int usage_status = 2;
  try {
    app.parse(std::vector(arguments.rbegin(), arguments.rend()));
    if (replaying.parsed()) {
      auto [sources, saved] = jit::read_reproducer(request.file);
      saved.insert(saved.begin() + (saved.empty() ? 0 : 1), "replayed.tile");
      for (const std::string& option : replaying.remaining()) saved.push_back(option);
      return main(saved, std::make_shared<const jit::Sources>(std::move(sources)));
    }
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : usage_status;
  } catch (const Error& error) {
    std::cerr << error.what();
    return 1;
  }
  if (caching.parsed()) return 0;
  if (replayed) request = without_files(request, replayed);
  if (chosen != nullptr) return execute(chosen, request, arguments);
  if (formatting.parsed()) {
    int status = 0;
    for (const std::string& file : files) {
      request.file = file;
      status = std::max(status, execute(format, request, {"fmt"}));
    }
    return status;
  }
  std::cerr << app.help();
  return usage_status;
}

}  // namespace
}  // namespace tilec::cli

int main(int argc, char** argv) {
  // A thread's heap would otherwise grow a page at a time, with a system call that stalls the other threads.
  mallopt(M_TOP_PAD, 16 << 20);
  return tilec::cli::main({argv + 1, argv + argc});
}
