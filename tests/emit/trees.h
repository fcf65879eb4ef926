// Small threads-form trees, built by hand.
#pragma once

#include "emit/emit.h"

namespace tilec::trees {

inline Tensor vector_of(Scalar type, std::string name, Role role = Role::output) {
  TensorInfo tensor;
  tensor.name = std::move(name);
  tensor.type = type;
  tensor.role = role;
  tensor.shape = {integer(1)};
  return make_tensor(std::move(tensor));
}

inline Parameter pointer_to(const Tensor& tensor) { return {.kind = Parameter::Kind::pointer, .tensor = tensor}; }
inline Parameter scalar(const Symbol& symbol) { return {.kind = Parameter::Kind::scalar, .symbol = symbol}; }

inline Stmt call(std::string name, std::vector<Expr> arguments = {}) {
  return Call{primitive(Scalar::boolean, std::move(name), std::move(arguments))};
}

inline Expr read(Scalar type, const Expr& pointer) {
  return primitive(type, text("read<{}>", type_name(type)), {pointer});
}

constexpr int threads = 128;

inline Kernel kernel_of(Block body, std::vector<Parameter> parameters = {}, int shared_bytes = 0) {
  Launch launch;
  launch.name = "probe";
  launch.blocks = integer(1);
  launch.body = std::move(body);
  launch.threads = threads;
  launch.shared_bytes = shared_bytes;
  launch.parameters = std::move(parameters);
  Kernel kernel;
  kernel.name = "probe";
  kernel.body.emplace_back(std::move(launch));
  return kernel;
}

}  // namespace tilec::trees
