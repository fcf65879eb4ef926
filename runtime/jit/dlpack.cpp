#include "jit/dlpack.h"

#include <algorithm>

#include "jit/device.h"
#include "tree/error.h"

namespace tilec::jit {
namespace {

struct ElementType {
  Scalar type;
  DLDataTypeCode code;
};

constexpr auto element_types = std::to_array<ElementType>({
    {Scalar::bf16, kDLBfloat},
    {Scalar::f16, kDLFloat},
    {Scalar::f32, kDLFloat},
    {Scalar::f64, kDLFloat},
    {Scalar::boolean, kDLBool},
    {Scalar::i8, kDLInt},
    {Scalar::i16, kDLInt},
    {Scalar::i32, kDLInt},
    {Scalar::i64, kDLInt},
    {Scalar::u8, kDLUInt},
    {Scalar::u16, kDLUInt},
    {Scalar::u32, kDLUInt},
    {Scalar::u64, kDLUInt},
    {Scalar::f8e4m3, kDLFloat8_e4m3fn},
    {Scalar::f8e5m2, kDLFloat8_e5m2},
    {Scalar::f8e4m3fnuz, kDLFloat8_e4m3fnuz},
    {Scalar::f8e5m2fnuz, kDLFloat8_e5m2fnuz},
    {Scalar::f8e8m0, kDLFloat8_e8m0fnu},
});

}  // namespace

TensorView view_of(const DLTensor& tensor, const std::string& name) {
  const auto* known = std::ranges::find_if(element_types, [&](const ElementType& each) {
    return each.code == tensor.dtype.code && bits_of(each.type) == tensor.dtype.bits && tensor.dtype.lanes == 1;
  });
  if (known == element_types.end()) {
    throw Error({}, "'{}' holds no element type of tilec's (DLPack code {}, {} bits{})", name, tensor.dtype.code,
                tensor.dtype.bits, tensor.dtype.lanes == 1 ? "" : text(" in {} lanes", tensor.dtype.lanes));
  }
  const DLDeviceType place = tensor.device.device_type;
  const bool on_gpu = place == kDLCUDA || place == kDLCUDAManaged || place == kDLROCM;
  if (!on_gpu && place != kDLCPU && place != kDLCUDAHost && place != kDLROCMHost) {
    throw Error({}, "'{}' is on neither the host nor a GPU (DLPack device {})", name, static_cast<int>(place));
  }
  // Each vendor numbers its cards from 0.
  if (on_gpu && (place == kDLROCM) != (gpu_vendor() == Vendor::amd) && gpu_count() > 0) {
    throw Error({}, "'{}' is on {} card, and tilec runs on this machine's {} cards", name,
                place == kDLROCM ? "an AMD" : "an NVIDIA", place == kDLROCM ? "NVIDIA" : "AMD")
        .help("it takes NVIDIA's if the CUDA driver sees any, and an empty CUDA_VISIBLE_DEVICES hides those");
  }
  if (tensor.ndim < 0 || tensor.ndim > TensorView::max_rank) {
    throw Error({}, "'{}' has {} dimensions, and the limit is {}", name, tensor.ndim, TensorView::max_rank);
  }
  std::byte* const data = static_cast<std::byte*>(tensor.data) + tensor.byte_offset;
  const int device = on_gpu ? tensor.device.device_id : TensorView::host;
  if (tensor.strides == nullptr) {
    return TensorView::dense(data, known->type, {tensor.shape, tensor.shape + tensor.ndim}, device);
  }
  TensorView view{.data = data, .type = known->type, .device = device, .rank = tensor.ndim};
  std::copy_n(tensor.shape, tensor.ndim, view.extents.begin());
  std::copy_n(tensor.strides, tensor.ndim, view.strides.begin());
  return view;
}

}  // namespace tilec::jit
