#include "client/hloc/precompile/module_files.h"

#include <fcntl.h>
#include <google/protobuf/io/coded_stream.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "support/descriptor.h"

namespace hlod::hloc {
namespace {

namespace fs = std::filesystem;

/// A file with such a name counts as a module even if it is damaged, so that the damage is
/// reported.
bool is_named_as_module(const fs::path& path) {
  const std::string name = path.filename();
  if (name.starts_with("._")) return false;  // What macOS adds to an archive for each file.
  constexpr std::string_view kEndings[] = {".hlo",  ".hlo.pb", "hlo_module.pb",
                                           ".mlir", ".mlirbc", ".mlir.bc"};
  return std::ranges::any_of(kEndings, [&](std::string_view each) { return name.ends_with(each); });
}

/// Whether HLO or StableHLO text follows any blanks and comments.
bool begins_as_text(std::string head) {
  std::erase(head, '\0');  // This turns UTF-16 into something close enough to ASCII.
  std::ranges::replace(head, '\r', '\n');
  std::string_view text = head;
  const auto skip_to = [&](size_t at) { text.remove_prefix(std::min(at, text.size())); };
  skip_to(text.find_first_not_of("\xef\xbb\xbf\xfe\xff"));  // The byte order marks.
  for (;;) {
    skip_to(text.find_first_not_of(" \t\n"));
    if (!text.starts_with("//") && !text.starts_with("/*")) break;
    const std::string_view end = text[1] == '/' ? "\n" : "*/";
    skip_to(text.find(end, 2));
    skip_to(end.size());
  }
  constexpr std::string_view kOpenings[] = {
      "HloModule",  "module @",           "module {", "module attributes",
      "func.func ", "\"builtin.module\"", "#loc"};
  return std::ranges::any_of(kOpenings,
                             [&](std::string_view each) { return text.starts_with(each); });
}

/// An HloModuleProto begins with its name, its entry's name and a computation, as fields 1 to 3.
/// In an HloProto, all that is inside field 1.
bool begins_as_proto(std::string_view head, bool is_wrapped) {
  google::protobuf::io::CodedInputStream stream(reinterpret_cast<const uint8_t*>(head.data()),
                                                static_cast<int>(head.size()));
  int length = 0;
  const auto opens = [&](uint32_t field) {
    return stream.ExpectTag(field << 3 | 2) && stream.ReadVarintSizeAsInt(&length);
  };
  return (!is_wrapped || opens(1)) && opens(1) && stream.Skip(length) && opens(2) &&
         stream.Skip(length) && opens(3);
}

bool begins_as_module(const fs::path& path) {
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  std::string head(16 << 10, '\0');
  head.resize(std::max<ssize_t>(::read(file.get(), head.data(), head.size()), 0));
  return head.starts_with("ML\xefR") ||  // MLIR's bytecode.
         begins_as_proto(head, false) || begins_as_proto(head, true) || begins_as_text(head);
}

class Search {
 public:
  /// `is_named` is true if the user gave this exact path.
  void visit(const fs::path& path, bool is_named) {
    const bool is_expected = is_named || is_named_as_module(path);
    struct stat file{};
    if (::stat(path.c_str(), &file) != 0) {
      // A dangling link can be skipped, but a folder that cannot be searched may hold modules.
      return pass_over(path, describe_errno(), is_expected || errno == EACCES);
    }
    if (!visited_.emplace(file.st_dev, file.st_ino).second) return;
    if (S_ISDIR(file.st_mode)) return visit_folder(path);
    if (!S_ISREG(file.st_mode)) return pass_over(path, "it is not a regular file", is_named);
    if (is_expected || begins_as_module(path)) {
      found.modules.push_back({.path = path, .bytes = file.st_size});
    } else {
      visited_.erase({file.st_dev, file.st_ino});  // A link may yet give it a module's name.
      ++found.skipped;
    }
  }

  ModuleFiles found;

 private:
  void visit_folder(const fs::path& folder) {
    std::set<fs::path> entries;
    try {
      for (const fs::path& entry : fs::directory_iterator(folder)) entries.insert(entry);
    } catch (const fs::filesystem_error& error) {
      pass_over(folder, error.code().message(), true);
    }
    for (const fs::path& entry : entries) visit(entry, false);
  }

  void pass_over(const fs::path& path, const std::string& reason, bool is_failure) {
    if (is_failure) {
      found.modules.push_back({.path = path, .problem = reason});
    } else {
      ++found.skipped;
    }
  }

  std::set<std::pair<dev_t, ino_t>> visited_;
};

}  // namespace

ModuleFiles find_modules(std::span<const std::string> paths) {
  Search search;
  for (const std::string& path : paths) search.visit(path, true);
  return std::move(search.found);
}

}  // namespace hlod::hloc
