// How an executable takes and gives its arrays: the type, layout and kind of memory of each.
#pragma once

#include <vector>

#include "sdk/pjrt/abi.h"
#include "sdk/pjrt/executables/messages.h"
#include "sdk/pjrt/layouts/layout.h"

namespace hlod::pjrt {

struct Format {
  /// The runtime leaves tokens out, but a framework passes and expects a buffer for each.
  bool is_token() const { return type.element == ElementType::token; }

  ArrayType type;  ///< As the framework sees it. The runtime's is its stored_type().
  Ints minor_to_major;
  int memory_kind = 0;  ///< An index into kMemoryKinds.
  bool is_donated = false;
};

/// The formats of all the parameters, or all the results, with tuples flattened and tokens kept.
class Formats {
 public:
  /// These refuse a kind of memory that devices lack.
  static Formats of_parameters(const v1::Signature& signature);
  static Formats of_results(const v1::Signature& signature);

  Formats(const Formats&) = delete;

  const Format& operator[](size_t i) const { return formats_[i]; }
  size_t size() const { return formats_.size(); }
  auto begin() const { return formats_.begin(); }
  auto end() const { return formats_.end(); }

  // These answer PJRT's calls, and point into this object.
  abi::Texts memory_kinds() const { return {size(), kinds_.data(), kind_sizes_.data()}; }
  abi::Counted<const LayoutText*> layouts() const { return {size(), layouts_.data()}; }

 private:
  using Names = google::protobuf::RepeatedPtrField<std::string>;

  Formats(std::vector<Format> formats, const Names& memory_kinds);

  std::vector<Format> formats_;
  std::vector<const char*> kinds_;
  std::vector<size_t> kind_sizes_;
  std::vector<LayoutText> owned_layouts_;
  std::vector<const LayoutText*> layouts_;
};

}  // namespace hlod::pjrt
