#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <bit>
#include <mutex>

#include "jit/function.h"
#include "python/arrays.h"

namespace tilec::python {
namespace {

using namespace nb::literals;
using Paths = std::vector<std::filesystem::path>;

/// A compile-time parameter's value as source text.
std::string define_from(nb::handle value) {
  if (nb::isinstance<nb::bool_>(value)) return nb::cast<bool>(value) ? "true" : "false";
  return nb::str(value).c_str();
}

jit::Value scalar_from(nb::handle value, const std::string& name) {
  if (int64_t whole = 0; PyIndex_Check(value.ptr()) != 0) {
    const nb::int_ index(value);
    if (nb::try_cast(index, whole)) return whole;
    if (uint64_t large = 0; nb::try_cast(index, large)) return static_cast<int64_t>(large);  // a u64 goes by its bits
  }
  if (double real = 0; nb::try_cast(value, real)) return real;
  throw nb::type_error(text("'{}' must be a number, not {}", name, nb::inst_name(value).c_str()).c_str());
}

/// A kernel with its options. Each set of compile-time parameters that a call names gets its own Function.
class BoundKernel {
 public:
  BoundKernel(jit::Function plain, const Target* target) : plain_(std::move(plain)), target_(target) {}

  BoundKernel with(const std::vector<std::string>& schedule, const std::string& target, bool precise, bool fma) const {
    return {jit::Function(plain_.module(), declaration().name, {.settings = schedule, .print = {precise, fma}}),
            target.empty() ? nullptr : &target_named(target)};
  }

  nb::object call(const nb::args& inputs, nb::handle out, std::optional<uintptr_t> stream, const nb::kwargs& named) {
    std::map<std::string, std::string> defines;
    std::vector<nb::object> objects = arrange(inputs, out, named, defines);
    const jit::Function& function = function_for(defines);

    const std::vector<Declaration::Slot>& slots = declaration().slots;
    std::vector<jit::Value> values(slots.size());
    std::vector<nb::object> capsules(slots.size());
    const auto take = [&](size_t i) {
      Borrowed borrowed = borrow(objects[i], slots[i].name, slots[i].is_output || slots[i].is_inout);
      capsules[i] = std::move(borrowed.capsule);
      values[i] = borrowed.view;
    };
    nb::handle first_array;
    for (size_t i = 0; i < slots.size(); ++i) {
      if (!objects[i] || objects[i].is_none()) continue;
      if (!slots[i].is_tensor) {
        values[i] = scalar_from(objects[i], slots[i].name);
      } else if (slots[i].is_output && objects[i].is(nb::bool_(true))) {
        values[i] = jit::TensorView{.rank = -1};
      } else if (is_array(objects[i])) {
        take(i);
        if (!first_array) first_array = objects[i];
      } else {
        throw nb::type_error(
            text("'{}' must be an array, not {}", slots[i].name, nb::inst_name(objects[i]).c_str()).c_str());
      }
    }

    jit::Device& holder = jit::device_holding(values);
    const bool on_gpu = holder.memory() != jit::TensorView::host;
    jit::Device& device = on_gpu && target_ != nullptr ? jit::gpu(holder.memory(), target_) : holder;
    function.shape_outputs(device, values);
    nb::list results;
    for (size_t i = 0; i < slots.size(); ++i) {
      const auto* view = std::get_if<jit::TensorView>(&values[i]);
      if (!slots[i].is_output || view == nullptr) continue;
      if (!capsules[i]) {
        objects[i] = allocate_like(first_array, *view, slots[i].name);
        take(i);
      }
      results.append(objects[i]);
    }

    jit::Stream queue = std::bit_cast<jit::Stream>(stream.value_or(0));
    if (on_gpu && !stream) queue = current_stream(first_array, device.memory());
    {
      const nb::gil_scoped_release unlocked;
      function.launch(device, values, queue);
    }
    if (results.size() == 1) return results[0];
    return results.empty() ? nb::none() : nb::object(nb::tuple(results));
  }

  std::vector<std::string> schedules() const {
    const std::scoped_lock lock(chosen_->mutex);
    return chosen_->schedules;
  }

 private:
  const Declaration& declaration() const { return plain_.declaration(); }

  /// An object for each slot that has one. A keyword that names no slot is a compile-time parameter.
  std::vector<nb::object> arrange(const nb::args& inputs, nb::handle out, const nb::kwargs& named,
                                  std::map<std::string, std::string>& defines) const {
    const std::vector<Declaration::Slot>& slots = declaration().slots;
    std::vector<nb::object> objects(slots.size());
    const auto place = [&](const nb::tuple& given, size_t first, size_t end, const char* kind) {
      if (given.size() > end - first) {
        throw nb::type_error(
            text("'{}' has {} {}, but was given {}", declaration().name, end - first, kind, given.size()).c_str());
      }
      for (size_t i = 0; i < given.size(); ++i) objects[first + i] = given[i];
    };
    const size_t input_count = std::ranges::count(slots, false, &Declaration::Slot::is_output);
    place(inputs, 0, input_count, "inputs");
    if (!out.is_none()) {
      const bool several = nb::isinstance<nb::tuple>(out) || nb::isinstance<nb::list>(out);
      place(several ? nb::tuple(out) : nb::make_tuple(out), input_count, slots.size(), "outputs");
    }
    for (const auto [key, value] : named) {
      const auto name = nb::cast<std::string>(key);
      const auto slot = std::ranges::find(slots, name, &Declaration::Slot::name);
      if (slot == slots.end()) {
        defines[name] = define_from(value);
      } else if (std::exchange(objects[slot - slots.begin()], nb::borrow(value))) {
        throw nb::type_error(text("'{}' is given twice", name).c_str());
      }
    }
    return objects;
  }

  const jit::Function& function_for(const std::map<std::string, std::string>& defines) {
    if (const auto known = functions_.find(defines); known != functions_.end()) return known->second;
    jit::Options options = plain_.options();
    options.defines = defines;
    options.printed = [chosen = chosen_](const Variant& variant, const DeviceSource& /*source*/, double /*seconds*/) {
      const std::scoped_lock lock(chosen->mutex);
      chosen->schedules.push_back(variant.schedule);
    };
    return functions_.try_emplace(defines, plain_.module(), declaration().name, options).first->second;
  }

  struct Chosen {
    std::mutex mutex;
    std::vector<std::string> schedules;
  };

  jit::Function plain_;
  const Target* target_;
  std::map<std::map<std::string, std::string>, jit::Function> functions_;  // guarded by the interpreter's lock
  std::shared_ptr<Chosen> chosen_ = std::make_shared<Chosen>();
};

/// Keeps each kernel once it is named, and so its compiled variants.
nb::object kernel_named(nb::handle self, const nb::str& name) {
  try {
    nb::object kernel = nb::cast(BoundKernel(nb::cast<const jit::Module&>(self).kernel(name.c_str()), nullptr));
    nb::setattr(self, name, kernel);
    return kernel;
  } catch (const Error& error) {
    throw nb::attribute_error(error.what());
  }
}

void define_module(nb::module_& module) {
  const nb::exception<Error> error(module, "Error");

  nb::class_<BoundKernel>(module, "Kernel")
      .def("__call__", &BoundKernel::call, "inputs"_a, "out"_a = nb::none(), "stream"_a = nb::none(), "named"_a,
           "Runs the kernel and returns its outputs. Keywords name arguments or compile-time parameters.")
      .def("using", &BoundKernel::with, "schedule"_a = nb::tuple(), nb::kw_only(), "target"_a = "", "precise"_a = false,
           "fma"_a = true, "The same kernel with other options. The schedule is a list of lines such as 'm.tile=128'.")
      .def_prop_ro("schedules", &BoundKernel::schedules, "The schedule of each variant compiled so far.");

  nb::class_<jit::Module>(module, "Module", nb::dynamic_attr()).def("__getattr__", kernel_named);

  module.def(
      "load",
      [](const std::filesystem::path& path, const Paths& include) {
        return jit::Module::from_file(path, {include.begin(), include.end()});
      },
      "path"_a, "include"_a = nb::tuple(), "The kernels of a .tile file, as attributes.");
  module.def(
      "compile",
      [](const std::string& source, const Paths& include) {
        return jit::Module::from_source(source, {include.begin(), include.end()});
      },
      "source"_a, "include"_a = nb::tuple(), "The kernels of some source text, as attributes.");
}

}  // namespace
}  // namespace tilec::python

NB_MODULE(_tilec, module) { tilec::python::define_module(module); }
