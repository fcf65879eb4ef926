#include "python/arrays.h"

#include <dlpack/dlpack.h>

#include <algorithm>
#include <bit>

namespace tilec::python {
namespace {

using namespace nb::literals;

struct ArrayType {
  Scalar type;
  DLDataTypeCode code;
  const char* name;  // in the libraries' namespaces
};

constexpr auto array_types = std::to_array<ArrayType>({
    {Scalar::bf16, kDLBfloat, "bfloat16"},
    {Scalar::f16, kDLFloat, "float16"},
    {Scalar::f32, kDLFloat, "float32"},
    {Scalar::f64, kDLFloat, "float64"},
    {Scalar::boolean, kDLBool, "bool"},
    {Scalar::i8, kDLInt, "int8"},
    {Scalar::i16, kDLInt, "int16"},
    {Scalar::i32, kDLInt, "int32"},
    {Scalar::i64, kDLInt, "int64"},
    {Scalar::u8, kDLUInt, "uint8"},
    {Scalar::u16, kDLUInt, "uint16"},
    {Scalar::u32, kDLUInt, "uint32"},
    {Scalar::u64, kDLUInt, "uint64"},
    {Scalar::f8e4m3, kDLFloat8_e4m3fn, "float8_e4m3fn"},
    {Scalar::f8e5m2, kDLFloat8_e5m2, "float8_e5m2"},
    {Scalar::f8e4m3fnuz, kDLFloat8_e4m3fnuz, "float8_e4m3fnuz"},
    {Scalar::f8e5m2fnuz, kDLFloat8_e5m2fnuz, "float8_e5m2fnuz"},
    {Scalar::f8e8m0, kDLFloat8_e8m0fnu, "float8_e8m0fnu"},
});

/// The library's module, if it is loaded and the array is of its class.
nb::object library_of(nb::handle array, const char* library, const char* array_class) {
  const nb::handle module = PyDict_GetItemString(PyImport_GetModuleDict(), library);
  return module && nb::isinstance(array, module.attr(array_class)) ? nb::borrow(module) : nb::object();
}

nb::object export_capsule(nb::handle array) {
  try {
    return array.attr("__dlpack__")("max_version"_a = nb::make_tuple(DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION));
  } catch (const nb::python_error& error) {
    // The protocol's way to meet a library from before versions.
    if (!error.matches(PyExc_TypeError)) throw;
    return array.attr("__dlpack__")();
  }
}

jit::TensorView view_of(const DLTensor& tensor, const std::string& name) {
  const auto* known = std::ranges::find_if(array_types, [&](const ArrayType& each) {
    return each.code == tensor.dtype.code && bits_of(each.type) == tensor.dtype.bits && tensor.dtype.lanes == 1;
  });
  if (known == array_types.end()) {
    throw Error({}, "'{}' holds no element type of tilec's (DLPack code {}, {} bits)", name, tensor.dtype.code,
                tensor.dtype.bits);
  }
  const DLDeviceType place = tensor.device.device_type;
  const bool on_gpu = place == kDLCUDA || place == kDLCUDAManaged;
  if (!on_gpu && place != kDLCPU && place != kDLCUDAHost) {
    throw Error({}, "'{}' is on neither the host nor a CUDA GPU (DLPack device {})", name, static_cast<int>(place));
  }
  jit::TensorView view = jit::TensorView::dense(static_cast<std::byte*>(tensor.data) + tensor.byte_offset, known->type,
                                                {tensor.shape, tensor.shape + tensor.ndim},
                                                on_gpu ? tensor.device.device_id : jit::TensorView::host);
  if (tensor.strides != nullptr) std::copy_n(tensor.strides, tensor.ndim, view.strides.begin());
  return view;
}

}  // namespace

bool is_array(nb::handle object) { return nb::hasattr(object, "__dlpack__"); }

Borrowed borrow(nb::handle array, const std::string& name, bool written) {
  // A capsule that keeps its name is not consumed, and gives the tensor back when it is dropped.
  nb::object capsule = export_capsule(array);
  const DLTensor* tensor = nullptr;
  if (PyCapsule_IsValid(capsule.ptr(), "dltensor_versioned") != 0) {
    const auto* held =
        static_cast<DLManagedTensorVersioned*>(PyCapsule_GetPointer(capsule.ptr(), "dltensor_versioned"));
    if (written && (held->flags & (DLPACK_FLAG_BITMASK_READ_ONLY | DLPACK_FLAG_BITMASK_IS_COPIED)) != 0) {
      throw Error({}, "'{}' is written, but its array is read-only", name);
    }
    tensor = &held->dl_tensor;
  } else if (const auto* held = static_cast<DLManagedTensor*>(PyCapsule_GetPointer(capsule.ptr(), "dltensor"))) {
    tensor = &held->dl_tensor;
  } else {
    throw nb::python_error();
  }
  return {std::move(capsule), view_of(*tensor, name)};
}

nb::object allocate_like(nb::handle like, const jit::TensorView& view, const std::string& name) {
  const char* type = std::ranges::find(array_types, view.type, &ArrayType::type)->name;
  nb::list shape;
  for (const int64_t extent : view.shape()) shape.append(extent);
  if (const nb::object torch = like ? library_of(like, "torch", "Tensor") : nb::object()) {
    return torch.attr("empty")(shape, "dtype"_a = torch.attr(type), "device"_a = like.attr("device"));
  }
  if (like && !library_of(like, "numpy", "ndarray")) {
    throw Error({}, "tilec can allocate '{}' only for PyTorch and NumPy", name).help("pass an array as out=");
  }
  if (is_float(view.type) && view.type < Scalar::f32 && view.type != Scalar::f16) {
    throw Error({}, "'{}' is {}, which NumPy lacks", name, name_of(view.type)).help("pass PyTorch tensors");
  }
  return nb::module_::import_("numpy").attr("empty")(shape, "dtype"_a = type);
}

jit::Stream current_stream(nb::handle array, int gpu) {
  const nb::object torch = library_of(array, "torch", "Tensor");
  if (!torch) return nullptr;
  return std::bit_cast<jit::Stream>(
      nb::cast<uintptr_t>(torch.attr("cuda").attr("current_stream")(gpu).attr("cuda_stream")));
}

}  // namespace tilec::python
