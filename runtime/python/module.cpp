#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <bit>

#include "jit/tuner.h"
#include "python/shapes.h"

namespace tilec::python {
namespace {

using namespace nb::literals;
using Defines = std::map<std::string, std::string>;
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
    if (uint64_t large = 0; nb::try_cast(index, large)) return large;
  }
  if (double real = 0; nb::try_cast(value, real)) return real;
  throw nb::type_error(text("'{}' must be a number, not {}", name, nb::inst_name(value).c_str()).c_str());
}

/// Of a tuple or a list.
std::span<PyObject*> items_of(nb::handle sequence) {
  return {PySequence_Fast_ITEMS(sequence.ptr()), static_cast<size_t>(PySequence_Fast_GET_SIZE(sequence.ptr()))};
}

/// One launch: borrows the arrays, allocates the missing outputs, and starts the kernel. The first array leads: its
/// library makes the outputs and names the stream.
class Call {
 public:
  Call(const Declaration& declaration, std::vector<nb::object> objects, std::optional<uintptr_t> stream)
      : slots_(declaration.slots), objects_(std::move(objects)), owners_(slots_.size()), values_(slots_.size()) {
    if (stream) stream_ = std::bit_cast<jit::Stream>(*stream);
    for (size_t i = 0; i < slots_.size(); ++i) {
      const Declaration::Slot& slot = slots_[i];
      const nb::handle object = objects_[i];
      if (!object) {
        must_allocate_ |= slot.is_output && !slot.is_optional;
      } else if (!slot.is_tensor) {
        values_[i] = scalar_from(object, slot.name);
      } else if (slot.is_output && object.ptr() == Py_True) {
        values_[i] = jit::TensorView{.rank = -1};
        objects_[i].reset();
        must_allocate_ = true;
      } else if (const ArrayLibrary* library = ArrayLibrary::of(object)) {
        library->admit(object, slot.name, slot.is_output || slot.is_inout);
        const bool leads = !leader_;
        if (leads) {
          leader_ = object;
          library_ = library;
        }
        // Only the leader's later work is sure to be behind the kernel.
        waits_ |= !is_in_order(*library);
        const int place = borrow(i, *library).device;
        if (leads && !stream && place != jit::TensorView::host) stream_ = library->current_stream(place);
      } else {
        throw nb::type_error(text("'{}' must be an array, not {}", slot.name, nb::inst_name(object).c_str()).c_str());
      }
    }
  }

  nb::object run(const jit::Function& function, const Target* target) {
    jit::Device& device = device_for(target);
    const nb::list results = outputs(function, device);
    {
      const nb::gil_scoped_release unlocked;
      function.launch(device, values_, stream_);
      if (waits_) device.synchronize(stream_);
    }
    if (results.size() == 1) return results[0];
    return results.empty() ? nb::none() : nb::object(nb::tuple(results));
  }

  /// An exception from a signal's handler, such as KeyboardInterrupt, ends the search and is then raised.
  jit::Tuning tune(const jit::Function& function, const Target* target, jit::Search search) {
    jit::Device& device = device_for(target);
    outputs(function, device);
    std::optional<nb::python_error> raised;
    search.goes_on = [&](const jit::Progress&) {
      const nb::gil_scoped_acquire locked;
      if (!raised && PyErr_CheckSignals() != 0) raised.emplace();
      return !raised;
    };
    const nb::gil_scoped_release unlocked;
    jit::Tuning tuning = jit::tune(function, device, values_, stream_, search);
    if (raised) throw *std::move(raised);
    return tuning;
  }

 private:
  jit::Device& device_for(const Target* target) const {
    jit::Device& holder = jit::device_holding(values_);
    const bool on_gpu = holder.memory() != jit::TensorView::host;
    return on_gpu && target != nullptr ? jit::gpu(holder.memory(), target) : holder;
  }

  nb::list outputs(const jit::Function& function, jit::Device& device) {
    if (must_allocate_) function.shape_outputs(device, values_);
    nb::list results;
    for (size_t i = 0; i < slots_.size(); ++i) {
      const auto* view = std::get_if<jit::TensorView>(&values_[i]);
      if (!slots_[i].is_output || view == nullptr) continue;
      if (!objects_[i]) {
        objects_[i] = library_->allocate(leader_, *view, slots_[i].name);
        borrow(i, *library_);
      }
      results.append(objects_[i]);
    }
    return results;
  }

  bool is_in_order(const ArrayLibrary& library) const { return &library == library_ && library.shares_its_stream(); }

  const jit::TensorView& borrow(size_t i, const ArrayLibrary& library) {
    const std::optional<jit::Stream> waiting = is_in_order(library) ? std::nullopt : std::optional(stream_);
    return values_[i].emplace<jit::TensorView>(
        library.borrow(objects_[i], slots_[i].name, slots_[i].is_output || slots_[i].is_inout, waiting, owners_[i]));
  }

  const std::vector<Declaration::Slot>& slots_;
  std::vector<nb::object> objects_, owners_;
  std::vector<jit::Value> values_;
  nb::handle leader_;
  const ArrayLibrary* library_ = &ArrayLibrary::numpy();
  jit::Stream stream_ = nullptr;
  bool must_allocate_ = false, waits_ = false;
};

/// A kernel with its options. Each set of compile-time parameters that a call names gets its own Function.
class BoundKernel {
 public:
  BoundKernel(jit::Function plain, const Target* target) : plain_(std::move(plain)), target_(target) {}

  BoundKernel with(const std::vector<std::string>& schedule, const std::string& target, bool precise, bool fma,
                   std::optional<double> tune_seconds) const {
    return {jit::Function(plain_.module(), declaration().name,
                          {.settings = schedule, .print = {precise, fma}, .tuning_seconds = tune_seconds}),
            target.empty() ? nullptr : &target_named(target)};
  }

  /// `named` is a dictionary, or null.
  nb::object call(nb::handle inputs, nb::handle named) {
    Request request = arrange(inputs, named);
    Call call(declaration(), std::move(request.objects), request.stream);
    return call.run(function_for(request.defines), target_);
  }

  jit::Tuning tune(const nb::sequence& inputs, const std::optional<nb::dict>& named, double seconds,
                   std::optional<int> trials, uint64_t seed, const std::vector<std::vector<std::string>>& schedules,
                   bool warm, bool random, bool guided) {
    Request request = arrange(nb::tuple(inputs), named ? nb::handle(*named) : nb::handle());
    Call call(declaration(), std::move(request.objects), request.stream);
    jit::Search search{seconds, trials.value_or(jit::Search().trials), seed, random, guided, warm};
    for (const std::vector<std::string>& lines : schedules) search.schedules.push_back(join(lines, ";"));
    return call.tune(function_for(request.defines), target_, search);
  }

  nb::list shapes(std::optional<int> gpu, const nb::args& inputs, const nb::kwargs& named) {
    const Request request = arrange(inputs, named);
    jit::Device& device = gpu ? jit::gpu(*gpu, target_) : jit::interpreter();
    return output_shapes(function_for(request.defines), device, request.objects);
  }

  const Declaration& declaration() const { return plain_.declaration(); }

  std::vector<std::string> schedules() const {
    std::vector<std::string> all;
    for (const auto& [defines, function] : functions_) std::ranges::copy(function.schedules(), std::back_inserter(all));
    return all;
  }

 private:
  struct Request {
    std::vector<nb::object> objects;  // for each slot that has one
    Defines defines;
    std::optional<uintptr_t> stream;
  };

  /// A keyword that is not `out` or `stream` and names no slot is a compile-time parameter.
  Request arrange(nb::handle inputs, nb::handle named) const {
    const std::vector<Declaration::Slot>& slots = declaration().slots;
    Request request{std::vector<nb::object>(slots.size())};
    std::vector<nb::object>& objects = request.objects;
    const auto put = [&](size_t i, nb::handle value) {
      if (objects[i]) throw nb::type_error(text("'{}' is given twice", slots[i].name).c_str());
      objects[i] = nb::borrow(value);
    };
    const auto place = [&](std::span<PyObject* const> given, size_t first, size_t end, const char* kind) {
      if (given.size() > end - first) {
        throw nb::type_error(
            text("'{}' has {} {}, but was given {}", declaration().name, end - first, kind, given.size()).c_str());
      }
      for (size_t i = 0; i < given.size(); ++i) put(first + i, given[i]);
    };
    const size_t input_count = std::ranges::count(slots, false, &Declaration::Slot::is_output);
    place(items_of(inputs), 0, input_count, "inputs");
    PyObject* key = nullptr;
    PyObject* value = nullptr;
    for (Py_ssize_t position = 0; named && PyDict_Next(named.ptr(), &position, &key, &value) != 0;) {
      const auto name = nb::cast<std::string_view>(nb::handle(key));
      if (name == "out") {
        const bool several = nb::isinstance<nb::tuple>(value) || nb::isinstance<nb::list>(value);
        if (value != Py_None)
          place(several ? items_of(value) : std::span(&value, 1), input_count, slots.size(), "outputs");
      } else if (name == "stream") {
        if (!nb::try_cast(nb::handle(value), request.stream))
          throw nb::type_error("'stream' must be a stream's raw handle, as an int");
      } else if (const auto slot = std::ranges::find(slots, name, &Declaration::Slot::name); slot != slots.end()) {
        put(slot - slots.begin(), value);
      } else {
        request.defines.emplace(name, define_from(value));
      }
    }
    for (size_t i = 0; i < slots.size(); ++i) {
      const bool declined = slots[i].is_output && objects[i].ptr() == Py_False;
      if (declined || objects[i].is_none()) objects[i].reset();
    }
    return request;
  }

  const jit::Function& function_for(const Defines& defines) {
    if (const auto known = functions_.find(defines); known != functions_.end()) return known->second;
    jit::Options options = plain_.options();
    options.defines = defines;
    return functions_.try_emplace(defines, plain_.module(), declaration().name, options).first->second;
  }

  jit::Function plain_;
  const Target* target_;
  std::map<Defines, jit::Function> functions_;  // guarded by the interpreter's lock
};

/// The class's own call slot, since nanobind's general dispatch would be a tenth of a launch.
PyObject* call_kernel(PyObject* self, PyObject* inputs, PyObject* named) {
  try {
    return nb::cast<BoundKernel&>(nb::handle(self)).call(inputs, named).release().ptr();
  } catch (...) {
    // Thrown again inside a bound function, it becomes a Python exception as every other does.
    const nb::object raise = nb::cpp_function([error = std::current_exception()] { std::rethrow_exception(error); });
    return PyObject_CallNoArgs(raise.ptr());
  }
}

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
  nb::set_leak_warnings(false);  // PyTorch keeps an operator, and so its kernel, past the interpreter's end
  const nb::exception<Error> error(module, "Error");

  using Slot = Declaration::Slot;
  nb::class_<Slot>(module, "Argument")
      .def_ro("name", &Slot::name)
      .def_ro("is_tensor", &Slot::is_tensor)
      .def_ro("is_output", &Slot::is_output)
      .def_ro("is_inout", &Slot::is_inout)
      .def_ro("is_optional", &Slot::is_optional);

  nb::class_<jit::Trial>(module, "Trial")
      .def_prop_ro("schedule", [](const jit::Trial& trial) { return lines_of(settings_in(trial.schedule)); })
      .def_ro("seconds", &jit::Trial::seconds)
      .def_ro("predicted_seconds", &jit::Trial::predicted_seconds);
  nb::class_<jit::Tuning>(module, "Tuning")
      .def_ro("best", &jit::Tuning::best)
      .def_ro("untuned", &jit::Tuning::untuned)
      .def_ro("finalists", &jit::Tuning::finalists)
      .def_ro("trials", &jit::Tuning::trials)
      .def_ro("faults", &jit::Tuning::faults)
      .def_ro("text", &jit::Tuning::text);

  static const std::array<PyType_Slot, 2> type_slots{{{Py_tp_call, reinterpret_cast<void*>(call_kernel)}, {}}};
  nb::class_<BoundKernel>(module, "Kernel", nb::type_slots(type_slots.data()))
      .def_prop_ro("name", [](const BoundKernel& kernel) { return kernel.declaration().name; })
      .def_prop_ro(
          "arguments", [](const BoundKernel& kernel) { return kernel.declaration().slots; }, nb::rv_policy::move)
      .def_prop_ro("parameters", [](const BoundKernel& kernel) { return kernel.declaration().parameters; })
      .def("_output_shapes", &BoundKernel::shapes, "_gpu"_a.none(), "inputs"_a, "named"_a)
      .def("using", &BoundKernel::with, "schedule"_a = nb::tuple(), nb::kw_only(), "target"_a = "", "precise"_a = false,
           "fma"_a = true, "tune_seconds"_a = nb::none(),
           "The same kernel with other options. The schedule is a list of lines such as 'm.tile=128'.")
      .def("tune", &BoundKernel::tune, "inputs"_a, "named"_a = nb::none(), nb::kw_only(),
           "seconds"_a = jit::Search().seconds, "trials"_a = nb::none(), "seed"_a = 0, "schedules"_a = nb::tuple(),
           "warm"_a = false, "random"_a = false, "guided"_a = true,
           "Searches for the fastest schedule of the call kernel(*inputs, **named), and writes to none of its arrays.")
      .def_prop_ro("schedules", &BoundKernel::schedules, "The schedule of each variant compiled so far.");

  nb::class_<jit::Module>(module, "Module", nb::dynamic_attr())
      .def("__getattr__", kernel_named)
      .def("__dir__", [](const jit::Module& kernels) {
        nb::list names;
        for (const Declaration& kernel : kernels.kernels()) names.append(kernel.name);
        return names;
      });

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
