// Other libraries' arrays, borrowed through DLPack. No library is imported before one of its arrays is seen.
#pragma once

#include <nanobind/nanobind.h>

#include "jit/device.h"

namespace tilec::python {

namespace nb = nanobind;

/// The name that the libraries give an element type, such as `bfloat16`.
const char* dtype_name(Scalar type);
/// From any library's `dtype` object.
Scalar type_of(nb::handle dtype, const std::string& name);

/// What one library does for its arrays. This base serves any that has `__dlpack__`.
class ArrayLibrary {
 public:
  virtual ~ArrayLibrary() = default;

  /// Null for an object that is no array.
  static const ArrayLibrary* of(nb::handle object);
  static const ArrayLibrary& numpy();

  /// Throws if the kernel's use of the array would break a rule of the library.
  virtual void admit(nb::handle array, const std::string& name, bool written) const;

  /// The stream on which the library now queues work for a GPU.
  virtual jit::Stream current_stream(int gpu) const;

  /// The view is valid while `owner` and the array live. With a stream to wait on, the library orders the array's
  /// pending work before what follows there.
  virtual jit::TensorView borrow(nb::handle array, const std::string& name, bool written,
                                 std::optional<jit::Stream> waiting, nb::object& owner) const;

  /// A new array with the view's type and shape, on the same device as `like`.
  virtual nb::object allocate(nb::handle like, const jit::TensorView& view, const std::string& name) const;

  /// Whether the library lets a caller queue work behind its own. If not, a call must wait for the kernel.
  virtual bool shares_its_stream() const { return false; }
};

}  // namespace tilec::python
