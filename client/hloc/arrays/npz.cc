#include "client/hloc/arrays/npz.h"

#include <fmt/format.h>
#include <zip.h>

#include <memory>
#include <set>

#include "client/hloc/arrays/npy.h"
#include "support/error.h"
#include "support/text.h"

namespace hlod::hloc {
namespace {

using namespace std::literals;

template <auto release>
struct Releaser {
  void operator()(auto* handle) const { release(handle); }
};
using Source = std::unique_ptr<zip_source_t, Releaser<zip_source_free>>;
using Archive = std::unique_ptr<zip_t, Releaser<zip_discard>>;
using Entry = std::unique_ptr<zip_file_t, Releaser<zip_fclose>>;

/// libzip writes no archive that has no entries.
constexpr std::string_view kEmptyArchive = "PK\5\6\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0"sv;

std::string entry_name(size_t index) { return fmt::format("arr_{}.npy", index); }

Source in_memory(std::string_view bytes) {
  Source source(zip_source_buffer_create(bytes.data(), bytes.size(), 0, nullptr));
  if (!source) throw std::bad_alloc();
  return source;
}

/// Null if the source is no zip archive.
Archive open(const Source& source, int flags) {
  Archive archive(zip_open_from_source(source.get(), flags, nullptr));
  if (archive) zip_source_keep(source.get());  // The archive took a reference.
  return archive;
}

void check_names(zip_t* archive, std::span<const ArrayType> parameters) {
  const size_t count = zip_get_num_entries(archive, 0);
  std::set<std::string_view> names;
  for (size_t i = 0; i < count; ++i) {
    const char* spelled = zip_get_name(archive, i, 0);
    std::string_view name = spelled ? spelled : "";
    if (!name.ends_with(".npy")) refuse("it holds {:?}, which is not a .npy array", name);
    name.remove_suffix(4);
    if (!name.starts_with("arr_") || name.find_first_not_of("0123456789", 4) != name.npos) {
      refuse(
          "it holds an array named {:?}, but arguments go by position (arr_0, arr_1...); "
          "save them without keywords, as in numpy.savez(file, *arrays)",
          name);
    }
    if (!names.insert(name).second) refuse("it holds {} twice", name);
  }
  const std::string counts = fmt::format("the module takes {}, and the file holds {}",
                                         count_of(parameters.size(), "argument"), count);
  for (size_t i = 0; i < parameters.size(); ++i) {
    if (!names.contains(fmt::format("arr_{}", i))) {
      refuse("arr_{0} is missing, for argument {0}, {1}: {2}", i, to_string(parameters[i]), counts);
    }
  }
  if (count > parameters.size()) refuse("too many arrays: {}", counts);
}

Memory read_argument(zip_t* archive, size_t index, const ArrayType& parameter) {
  const Entry entry(zip_fopen(archive, entry_name(index).c_str(), 0));
  if (!entry) refuse("it cannot be read ({})", zip_strerror(archive));
  const auto read_some = [&](void* buffer, size_t bytes) -> size_t {
    const zip_int64_t got = zip_fread(entry.get(), buffer, bytes);
    if (got < 0) refuse("it is damaged ({})", zip_file_strerror(entry.get()));
    return got;
  };
  const ReadExactly read = [&](void* buffer, size_t bytes) {
    for (size_t done = 0; done < bytes;) {
      const size_t got = read_some(static_cast<char*>(buffer) + done, bytes - done);
      if (got == 0) refuse("it is cut short");
      done += got;
    }
  };

  const NpyHeader header = read_npy_header(read);
  if (!header.holds(parameter)) {
    refuse("it is {}, but argument {} must be {}", header.describe(), index, to_string(parameter));
  }
  Memory elements = allocate(parameter.bytes());
  read_npy_elements(read, header, parameter, elements.get());
  // libzip compares the checksum only when a read meets the end.
  char extra = 0;
  if (read_some(&extra, 1) != 0) refuse("it is damaged (there are bytes after its last element)");
  return elements;
}

void add_array(zip_t* archive, size_t index, std::string& header, std::span<const std::byte> data) {
  // libzip only reads these, though its signature does not say so.
  const zip_buffer_fragment_t parts[] = {
      {reinterpret_cast<zip_uint8_t*>(header.data()), header.size()},
      {reinterpret_cast<zip_uint8_t*>(const_cast<std::byte*>(data.data())), data.size()}};
  Source source(zip_source_buffer_fragment(archive, parts, data.empty() ? 1 : 2, 0));
  if (!source || zip_file_add(archive, entry_name(index).c_str(), source.get(), 0) < 0) {
    fail(Fault::environment, "cannot add arr_{} to the results: {}", index, zip_strerror(archive));
  }
  zip_source_keep(source.get());
  zip_set_file_compression(archive, index, ZIP_CM_STORE, 0);
  // A fixed date (1 January 1980, as NumPy writes) makes equal results equal files.
  zip_file_set_dostime(archive, index, 0, 1 << 5 | 1, 0);
}

std::string contents(const Source& source) {
  zip_stat_t stat;
  if (zip_source_stat(source.get(), &stat) == 0 && zip_source_open(source.get()) == 0) {
    std::string bytes(stat.size, '\0');
    if (zip_source_read(source.get(), bytes.data(), bytes.size()) == bytes.size()) return bytes;
  }
  fail(Fault::environment, "cannot pack the results: {}",
       zip_error_strerror(zip_source_error(source.get())));
}

}  // namespace

std::vector<Memory> read_npz(std::string_view file, std::span<const ArrayType> parameters) {
  if (file.empty()) refuse("the file is empty");
  if (looks_like_npy(file)) {
    refuse("it is a bare .npy array, not an .npz; write it with numpy.savez, not numpy.save");
  }
  const Archive archive = open(in_memory(file), ZIP_RDONLY);
  if (!archive && file.starts_with("PK")) refuse("the .npz file is damaged or cut short");
  if (!archive) refuse("it is not an .npz file; write one with numpy.savez(file, *arrays)");
  check_names(archive.get(), parameters);

  std::vector<Memory> arguments;
  for (size_t i = 0; i < parameters.size(); ++i) {
    try {
      arguments.push_back(read_argument(archive.get(), i, parameters[i]));
    } catch (const Error& error) {
      fail(error.fault(), "arr_{}: {}", i, error.what());
    }
  }
  return arguments;
}

std::string write_npz(std::span<const ArrayType> types, std::span<const std::byte* const> arrays) {
  if (types.empty()) return std::string(kEmptyArchive);
  const Source file = in_memory({});
  std::vector<std::string> headers(types.size());  // Read when the archive is closed.
  Archive archive = open(file, ZIP_TRUNCATE);
  if (!archive) throw std::bad_alloc();
  for (size_t i = 0; i < types.size(); ++i) {
    headers[i] = write_npy_header(types[i]);
    add_array(archive.get(), i, headers[i], {arrays[i], static_cast<size_t>(types[i].bytes())});
  }
  if (zip_close(archive.get()) != 0) {
    fail(Fault::environment, "cannot pack the results: {}", zip_strerror(archive.get()));
  }
  std::ignore = archive.release();  // Closing freed it.
  return contents(file);
}

}  // namespace hlod::hloc
