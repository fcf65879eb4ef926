#include "python/arrays.h"

#include <algorithm>
#include <bit>
#include <unordered_map>

#include "jit/dlpack.h"

namespace tilec::python {
namespace {

using namespace nb::literals;

struct NamedType {
  Scalar type;
  const char* name;
};

constexpr auto named_types = std::to_array<NamedType>({
    {Scalar::bf16, "bfloat16"},
    {Scalar::f16, "float16"},
    {Scalar::f32, "float32"},
    {Scalar::f64, "float64"},
    {Scalar::boolean, "bool"},
    {Scalar::i8, "int8"},
    {Scalar::i16, "int16"},
    {Scalar::i32, "int32"},
    {Scalar::i64, "int64"},
    {Scalar::u8, "uint8"},
    {Scalar::u16, "uint16"},
    {Scalar::u32, "uint32"},
    {Scalar::u64, "uint64"},
    {Scalar::f8e4m3, "float8_e4m3fn"},
    {Scalar::f8e5m2, "float8_e5m2"},
    {Scalar::f8e4m3fnuz, "float8_e4m3fnuz"},
    {Scalar::f8e5m2fnuz, "float8_e5m2fnuz"},
    {Scalar::f8e8m0, "float8_e8m0fnu"},
});

// These two leak on purpose: the libraries' descriptions outlive the interpreter.
nb::handle kept(nb::object object) { return object.release(); }
nb::handle interned(const char* name) { return PyUnicode_InternFromString(name); }

bool holds(const nb::object& value) { return value.ptr() == Py_True; }

nb::object tuple_of(const auto& numbers, int count) {
  nb::object tuple = nb::steal(PyTuple_New(count));
  for (int i = 0; i < count; ++i) PyTuple_SetItem(tuple.ptr(), i, PyLong_FromLongLong(numbers[i]));
  return tuple;
}

nb::object shape_of(const jit::TensorView& view) { return tuple_of(view.extents, view.rank); }

bool has_adjacent_elements(const jit::TensorView& view) {
  for (int d = 0; d < view.rank; ++d) {
    if (view.strides[d] == 1 && view.extents[d] > 1) return true;
  }
  return false;
}

jit::Stream stream_from(nb::handle number) { return std::bit_cast<jit::Stream>(nb::cast<uintptr_t>(number)); }

nb::object export_capsule(nb::handle array, std::optional<jit::Stream> waiting) {
  constexpr intptr_t no_wait = -1;
  nb::object stream = nb::none();
  const int kind = nb::cast<int>(array.attr("__dlpack_device__")()[0].attr("__index__")());
  if (kind == kDLCUDA || kind == kDLCUDAManaged || kind == kDLROCM) {
    const intptr_t default_stream = kind == kDLROCM ? 0 : 1;
    stream = nb::int_(waiting ? std::max(std::bit_cast<intptr_t>(*waiting), default_stream) : no_wait);
  }
  try {
    return array.attr("__dlpack__")("stream"_a = stream,
                                    "max_version"_a = nb::make_tuple(DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION));
  } catch (const nb::python_error& error) {
    // The protocol's way to meet a library from before versions.
    if (!error.matches(PyExc_TypeError)) throw;
    return array.attr("__dlpack__")("stream"_a = stream);
  }
}

class NumPy final : public ArrayLibrary {
 public:
  nb::object allocate(nb::handle /*like*/, const jit::TensorView& view, const std::string& name) const override {
    if (is_float(view.type) && view.type < Scalar::f32 && view.type != Scalar::f16) {
      throw Error({}, "'{}' is {}, which NumPy lacks", name, name_of(view.type)).help("pass PyTorch or JAX arrays");
    }
    return nb::module_::import_("numpy").attr("empty")(shape_of(view), dtype_name(view.type));
  }
};

class CuPy final : public ArrayLibrary {
 public:
  explicit CuPy(nb::handle cupy) : cupy_(cupy) {}

  jit::Stream current_stream(int gpu) const override {
    return stream_from(cupy_.attr("cuda").attr("get_current_stream")(gpu).attr("ptr"));
  }

  nb::object allocate(nb::handle like, const jit::TensorView& view, const std::string& /*name*/) const override {
    const nb::object entered = like.attr("device").attr("__enter__")();
    const auto leave = [](PyObject* device) {
      nb::handle(device).attr("__exit__")(nb::none(), nb::none(), nb::none());
    };
    const std::unique_ptr<PyObject, decltype(leave)> scope(entered.ptr(), leave);
    return cupy_.attr("empty")(shape_of(view), dtype_name(view.type));
  }

  bool shares_its_stream() const override { return true; }

 private:
  nb::handle cupy_;
};

class Jax final : public ArrayLibrary {
 public:
  explicit Jax(nb::handle jax) : jax_(jax) {}

  void admit(nb::handle array, const std::string& name, bool written) const override {
    if (nb::isinstance(array, jax_.attr("core").attr("Tracer"))) {
      throw Error({}, "'{}' is being traced by JAX, and has no data", name)
          .help("call the kernel outside jax.jit, jax.grad and jax.vmap");
    }
    if (written) throw Error({}, "'{}' is written, but JAX's arrays are immutable", name);
  }

  /// JAX takes no number for "do not wait", and has no stream that a caller could be on.
  jit::TensorView borrow(nb::handle array, const std::string& name, bool /*written*/,
                         std::optional<jit::Stream> waiting, nb::object& owner) const override {
    return ArrayLibrary::borrow(array, name, false, waiting.value_or(nullptr), owner);
  }

  nb::object allocate(nb::handle like, const jit::TensorView& view, const std::string& /*name*/) const override {
    return jax_.attr("numpy").attr("zeros")(shape_of(view), dtype_name(view.type), "device"_a = like.attr("device"));
  }

 private:
  nb::handle jax_;
};

class Torch final : public ArrayLibrary {
 public:
  explicit Torch(nb::handle torch) : torch_(torch) {
    const nb::object table = nb::getattr(torch.attr("Tensor"), "__dlpack_c_exchange_api__", nb::none());
    if (PyCapsule_IsValid(table.ptr(), "dlpack_exchange_api") == 0) return;
    const auto* exchange = static_cast<DLPackExchangeAPI*>(PyCapsule_GetPointer(table.ptr(), "dlpack_exchange_api"));
    if (exchange->header.version.major == DLPACK_MAJOR_VERSION) exchange_ = exchange;
  }

  void admit(nb::handle array, const std::string& name, bool written) const override {
    if (holds(array.attr(requires_grad_)) && holds(is_grad_enabled_())) {
      throw Error({}, "'{}' requires a gradient, which this call would lose", name)
          .help("give tilec.torch_operator a backward kernel, or use detach() or torch.no_grad()");
    }
    if (nb::cast<int>(forward_ad_.attr(level_)) >= 0 && holds(core_.attr("_is_fwd_grad_enabled")())) {
      throw Error({}, "'{}' may carry a forward-mode gradient, which this call would lose", name);
    }
    // Autograd must notice a change to a tensor that it has saved.
    if (written) increment_version_(array);
  }

  jit::Stream current_stream(int gpu) const override {
    if (exchange_ == nullptr) return stream_from(torch_.attr("cuda").attr("current_stream")(gpu).attr("cuda_stream"));
    void* stream = nullptr;
    if (exchange_->current_work_stream(gpu_kind_, gpu, &stream) != 0) throw nb::python_error();
    return stream;
  }

  jit::TensorView borrow(nb::handle array, const std::string& name, bool written, std::optional<jit::Stream> waiting,
                         nb::object& owner) const override {
    const jit::TensorView view = !waiting && is_direct(array)
                                     ? jit::view_of(describe(array), name)
                                     : ArrayLibrary::borrow(array.attr("detach")(), name, written, waiting, owner);
    // Asking is slow. A negated view is the imaginary part of a conjugate, so its elements are never adjacent.
    if (!has_adjacent_elements(view) && holds(array.attr(is_neg_)())) {
      throw Error({}, "'{}' is a negated view, which DLPack cannot describe", name).help("pass its resolve_neg()");
    }
    return view;
  }

  nb::object allocate(nb::handle like, const jit::TensorView& view, const std::string& /*name*/) const override {
    nb::handle& dtype = dtypes_[view.type];
    if (!dtype) dtype = kept(torch_.attr(dtype_name(view.type)));
    // torch.compile's own allocation takes half the time, but makes only plain tensors on the current GPU.
    if (view.device != jit::TensorView::host && is_plain(like) &&
        nb::cast<int>(core_.attr(current_gpu_)()) == view.device)
      return guards_.attr(empty_on_gpu_)(shape_of(view), tuple_of(view.strides, view.rank), dtype);
    return like.attr("new_empty")(shape_of(view), "dtype"_a = dtype);
  }

  bool shares_its_stream() const override { return true; }

 private:
  /// A subclass may keep its data elsewhere, or have none, and is asked in Python.
  bool is_plain(nb::handle array) const { return array.type().is(tensor_) || array.type().is(parameter_); }

  bool is_direct(nb::handle array) const {
    return exchange_ != nullptr && exchange_->dltensor_from_py_object_no_sync != nullptr && is_plain(array);
  }

  DLTensor describe(nb::handle array) const {
    DLTensor tensor;
    if (exchange_->dltensor_from_py_object_no_sync(array.ptr(), &tensor) != 0) throw nb::python_error();
    return tensor;
  }

  nb::handle torch_;
  const DLPackExchangeAPI* exchange_ = nullptr;  // from PyTorch 2.11 on
  nb::handle core_ = kept(torch_.attr("_C"));
  nb::handle guards_ = kept(core_.attr("_dynamo").attr("guards"));
  DLDeviceType gpu_kind_ = torch_.attr("version").attr("hip").is_none() ? kDLCUDA : kDLROCM;
  nb::handle tensor_ = kept(torch_.attr("Tensor"));
  nb::handle parameter_ = kept(torch_.attr("nn").attr("Parameter"));
  nb::handle is_grad_enabled_ = kept(torch_.attr("is_grad_enabled"));
  nb::handle forward_ad_ = kept(torch_.attr("autograd").attr("forward_ad"));
  nb::handle increment_version_ = kept(torch_.attr("autograd").attr("graph").attr("increment_version"));
  nb::handle requires_grad_ = interned("requires_grad"), level_ = interned("_current_level"),
             is_neg_ = interned("is_neg"), current_gpu_ = interned("_cuda_getDevice"),
             empty_on_gpu_ = interned("_empty_strided_cuda");
  mutable std::unordered_map<Scalar, nb::handle> dtypes_;
};

/// The library's module, if it is loaded and the object is of its array class.
nb::handle module_of(nb::handle object, const char* module_name, const char* class_name) {
  const nb::handle module = PyDict_GetItemString(PyImport_GetModuleDict(), module_name);
  const bool belongs = module && nb::hasattr(module, class_name) && nb::isinstance(object, module.attr(class_name));
  return belongs ? module : nb::handle();
}

template <class Library>
const ArrayLibrary* described(nb::handle module) {
  // Not a guarded static: making one runs Python, which may hand the interpreter's lock to a thread that then waits.
  static const Library* library = nullptr;
  if (library == nullptr) library = new Library(module.inc_ref());
  return library;
}

const ArrayLibrary* identify(nb::handle object) {
  static const ArrayLibrary other;
  if (const nb::handle torch = module_of(object, "torch", "Tensor")) return described<Torch>(torch);
  if (const nb::handle cupy = module_of(object, "cupy", "ndarray")) return described<CuPy>(cupy);
  if (const nb::handle jax = module_of(object, "jax", "Array")) return described<Jax>(jax);
  if (module_of(object, "numpy", "ndarray")) return &ArrayLibrary::numpy();
  return nb::hasattr(object, "__dlpack__") ? &other : nullptr;
}

}  // namespace

const char* dtype_name(Scalar type) { return std::ranges::find(named_types, type, &NamedType::type)->name; }

Scalar type_of(nb::handle dtype, const std::string& name) {
  const std::string spelling = nb::str(dtype).c_str();
  const std::string last = spelling.substr(spelling.rfind('.') + 1);
  const auto* known = std::ranges::find(named_types, last, &NamedType::name);
  if (known == named_types.end()) throw Error({}, "'{}' holds no element type of tilec's ({})", name, spelling);
  return known->type;
}

const ArrayLibrary* ArrayLibrary::of(nb::handle object) {
  static std::unordered_map<PyObject*, const ArrayLibrary*> by_class;  // guarded by the interpreter's lock
  if (const auto known = by_class.find(object.type().ptr()); known != by_class.end()) return known->second;
  const ArrayLibrary* library = identify(object);
  if (library != nullptr) by_class.emplace(object.type().inc_ref().ptr(), library);
  return library;
}

const ArrayLibrary& ArrayLibrary::numpy() {
  static const NumPy library;
  return library;
}

void ArrayLibrary::admit(nb::handle /*array*/, const std::string& /*name*/, bool /*written*/) const {}

jit::Stream ArrayLibrary::current_stream(int /*gpu*/) const { return nullptr; }

jit::TensorView ArrayLibrary::borrow(nb::handle array, const std::string& name, bool written,
                                     std::optional<jit::Stream> waiting, nb::object& owner) const {
  // A capsule that keeps its name is not consumed, and gives the tensor back when it is dropped.
  owner = export_capsule(array, waiting);
  if (PyCapsule_IsValid(owner.ptr(), "dltensor_versioned") != 0) {
    const auto* held = static_cast<DLManagedTensorVersioned*>(PyCapsule_GetPointer(owner.ptr(), "dltensor_versioned"));
    // The protocol lets a library answer with a later version than it was asked for, whose fields may lie elsewhere.
    if (held->version.major != DLPACK_MAJOR_VERSION)
      throw Error({}, "'{}' comes as DLPack {}, and tilec reads version {}", name, held->version.major,
                  DLPACK_MAJOR_VERSION);
    if (written && (held->flags & (DLPACK_FLAG_BITMASK_READ_ONLY | DLPACK_FLAG_BITMASK_IS_COPIED)) != 0) {
      throw Error({}, "'{}' is written, but its array is read-only", name);
    }
    return jit::view_of(held->dl_tensor, name);
  }
  const auto* held = static_cast<DLManagedTensor*>(PyCapsule_GetPointer(owner.ptr(), "dltensor"));
  if (held == nullptr) throw nb::python_error();
  return jit::view_of(held->dl_tensor, name);
}

nb::object ArrayLibrary::allocate(nb::handle like, const jit::TensorView& /*view*/, const std::string& name) const {
  throw Error({}, "tilec cannot allocate '{}' as a {}", name, nb::inst_name(like).c_str())
      .help("pass an array as out=");
}

}  // namespace tilec::python
