// Immutable bytes that are cheap to copy, within a process and between processes.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "support/descriptor.h"

namespace hlod {

/// The bytes lie in a string or in a mapped file, which all copies share.
class SharedBytes {
 public:
  SharedBytes() = default;
  SharedBytes(std::string bytes);  // NOLINT(google-explicit-constructor)

  /// Moves the bytes into a file in memory that nobody can change. Every process that maps `file()`
  /// then shares its pages. If no such file can be made, they stay in the string.
  static SharedBytes sealed(std::string bytes);
  /// Maps all of a file that is not empty and will not change. The descriptor may then be closed.
  static SharedBytes mapping(const Descriptor& file);

  /// Null unless the bytes were sealed.
  const Descriptor* file() const { return file_.get(); }
  /// Returns the same bytes, for a holder that should not keep a descriptor open.
  SharedBytes without_file() const;

  std::string_view view() const { return view_; }
  operator std::string_view() const { return view_; }  // NOLINT(google-explicit-constructor)
  const char* data() const { return view_.data(); }
  size_t size() const { return view_.size(); }
  bool operator==(const SharedBytes& other) const { return view_ == other.view_; }

 private:
  std::shared_ptr<const void> owner_;
  std::string_view view_;
  std::shared_ptr<const Descriptor> file_;
};

}  // namespace hlod
