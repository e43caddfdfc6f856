// The attributes of a foreign call, laid out as its handler reads them.
#pragma once

#include <memory>
#include <vector>

#include "runtime/ffi/abi.h"

namespace hlod::proto {
class ForeignCall;
}

namespace hlod::ffi {

class AttributeStore {
 public:
  /// Refuses an attribute that is damaged.
  explicit AttributeStore(const proto::ForeignCall& spec);

  /// It points into this object.
  const abi::Attributes& dictionary() const { return dictionary_; }

 private:
  template <class T>
  const T& keep(T value);
  abi::Attributes add_dictionary(const auto& entries);
  const void* add_value(const auto& attribute);

  std::vector<std::shared_ptr<const void>> parts_;
  abi::Attributes dictionary_;
};

}  // namespace hlod::ffi
