// Values as bytes, for the caches. An aggregate needs no code of its own; a class names its members in `serialize`.
#pragma once

#include <boost/pfr/core.hpp>
#include <cereal/archives/binary.hpp>
#include <cereal/types/array.hpp>
#include <cereal/types/map.hpp>
#include <cereal/types/memory.hpp>
#include <cereal/types/optional.hpp>
#include <cereal/types/set.hpp>
#include <cereal/types/string.hpp>
#include <cereal/types/utility.hpp>
#include <cereal/types/variant.hpp>
#include <cereal/types/vector.hpp>
#include <sstream>

#include "jit/cache.h"
#include "tree/scalar.h"

namespace cereal {

/// Pointers are left out, since they mean nothing to another process.
template <class Archive, class Aggregate>
  requires std::is_aggregate_v<Aggregate> && (!requires { std::tuple_size<Aggregate>::value; })
void serialize(Archive& archive, Aggregate& aggregate) {
  boost::pfr::for_each_field(aggregate, [&]<class Field>(Field& field) {
    if constexpr (requires { requires std::is_pointer_v<typename Field::value_type>; }) {
      static_assert(Archive::is_saving::value, "a list of pointers can only be part of a key");
      archive(field.size());
    } else if constexpr (!std::is_pointer_v<Field>) {
      archive(field);
    }
  });
}

template <class Archive>
void serialize(Archive& archive, tilec::Number& number) {
  archive(binary_data(&number, sizeof number));
}

}  // namespace cereal

namespace tilec::jit {

template <class... Parts>
std::string to_bytes(const Parts&... parts) {
  std::ostringstream stream;
  cereal::BinaryOutputArchive{stream}(parts...);
  return std::move(stream).str();
}

template <class Whole>
Whole from_bytes(std::string bytes) {
  std::istringstream stream(std::move(bytes));
  Whole whole;
  cereal::BinaryInputArchive{stream}(whole);
  return whole;
}

template <class... Parts>
Key key_of(const Parts&... parts) {
  return Key::of(to_bytes(parts...));
}

}  // namespace tilec::jit
