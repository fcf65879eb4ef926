// `tilec run`
#include <filesystem>

#include "cli/job.h"
#include "cli/tensor_files.h"

namespace tilec::cli {
namespace {

std::string summary(const std::string& name, const jit::HostTensor& tensor) {
  constexpr int64_t shown = 6;
  std::vector<std::string> first;
  for (int64_t position = 0; position < std::min(tensor.count(), shown); ++position) {
    first.push_back(is_float(tensor.type()) ? text("{:.6g}", tensor.real(position))
                                            : jit::number_text(tensor.type(), tensor.get(position)));
  }
  if (tensor.count() > shown) first.emplace_back("...");
  return text("{}: {}{} = [{}]\n", name, name_of(tensor.type()), jit::shape_text(tensor.shape()), join(first));
}

void save(const Job& job, const jit::Results& results) {
  const std::filesystem::path output = job.request.output;
  if (output.extension() == ".safetensors") return job.write({{output, safetensors_bytes(results)}});
  std::vector<OutputFile> files;
  for (const auto& [name, tensor] : results) files.push_back({output / (name + ".npy"), npy_bytes(tensor)});
  std::filesystem::create_directories(output);
  job.write(files);
}

}  // namespace

jit::HostArguments arguments_for(const Job& job, const Subject& subject) {
  job.check_all({subject}, job.device().target());
  return jit::make_arguments(subject.function, subject.recipe, job.device());
}

void compare_with_interpreter(const Job& job, const jit::Function& function, const jit::HostArguments& arguments,
                              const jit::Results& results) {
  const Kernel& checked = function.checked(job.device(), jit::host_values(function.declaration(), arguments));
  const Scalar precision = jit::working_precision(checked);
  jit::Options quiet = function.options();
  quiet.interpreter_print = [](const std::string&) {};
  const jit::Function reference(function.module(), checked.name, quiet);
  std::vector<Error> errors;
  for (const auto& [name, expected] : jit::run(reference, jit::interpreter(job.device().cores()), arguments)) {
    const std::string differences = jit::differences(results.at(name), expected, precision);
    if (differences.empty()) continue;
    errors.push_back(Error({}, "'{}' on {} is not the interpreter's: {}", name, job.device().name(), differences));
  }
  if (!errors.empty()) throw Error(errors);
  print(text("{} on {} agrees with the interpreter\n", checked.name, job.device().name()));
}

void run(Job& job) {
  const std::set<std::string> other_files{".npy", ".npz", ".pt", ".pth"};
  if (other_files.contains(std::filesystem::path(job.request.output).extension())) {
    throw UsageError(Error({}, "--out takes a folder, which gets a .npy file for each result, or a .safetensors file"));
  }
  const Subject subject = job.subject();
  const jit::HostArguments arguments = arguments_for(job, subject);
  const jit::Results results = jit::run(subject.function, job.device(), arguments);
  for (const auto& [name, tensor] : results) print(summary(name, tensor));
  // Results that fail the check are saved too, to be looked at.
  if (!job.request.output.empty()) save(job, results);
  if (job.request.check) compare_with_interpreter(job, subject.function, arguments, results);
}

}  // namespace tilec::cli
