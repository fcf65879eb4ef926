// Other libraries' arrays, borrowed through DLPack.
#pragma once

#include <nanobind/nanobind.h>

#include "jit/device.h"

namespace tilec::python {

namespace nb = nanobind;

bool is_array(nb::handle object);

/// An array's memory, valid while the capsule lives.
struct Borrowed {
  nb::object capsule;
  jit::TensorView view;
};

Borrowed borrow(nb::handle array, const std::string& name, bool written);

/// A new array with the view's type and shape, of the same library and on the same device as `like`.
nb::object allocate_like(nb::handle like, const jit::TensorView& view, const std::string& name);

/// The stream that the array's library is using on its GPU.
jit::Stream current_stream(nb::handle array, int gpu);

}  // namespace tilec::python
