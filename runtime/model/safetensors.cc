#include "runtime/model/safetensors.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>
#include <nlohmann/json.hpp>

#include "support/error.h"
#include "support/text.h"

namespace hlod::safetensors {
namespace {

using nlohmann::json;
using enum ElementType;

constexpr uint64_t kLongestHeader = 100'000'000;  // The safetensors package has the same limit.

// The format packs its floats of 4 and 6 bits, whereas hlod gives each a byte, so they are left
// out.
// clang-format off
constexpr std::pair<std::string_view, ElementType> kDtypes[] = {
    {"BOOL", pred},
    {"I8", s8}, {"I16", s16}, {"I32", s32}, {"I64", s64},
    {"U8", u8}, {"U16", u16}, {"U32", u32}, {"U64", u64},
    {"F8_E4M3", f8e4m3fn}, {"F8_E4M3FNUZ", f8e4m3fnuz},
    {"F8_E5M2", f8e5m2}, {"F8_E5M2FNUZ", f8e5m2fnuz}, {"F8_E8M0", f8e8m0fnu},
    {"F16", f16}, {"BF16", bf16}, {"F32", f32}, {"F64", f64}, {"C64", c64},
};

/// The files that are most often given by mistake, by how they start.
constexpr std::pair<std::string_view, std::string_view> kOtherFormats[] = {
    {"version https://git-lfs", "a Git LFS pointer; fetch the file with `git lfs pull`"},
    {"PK\3\4",    "a zip archive, as torch.save and numpy.savez write; save it with safetensors"},
    {"\x80",      "a pickle; save it with safetensors"},
    {"\x93NUMPY", "a .npy array; save it with safetensors"},
    {"\x89HLOX",  "a .hlox executable"},
    {"\x89HDF",   "an HDF5 file"},
    {"GGUF",      "a GGUF file"},
    {"\x1f\x8b",  "compressed with gzip; unpack it"},
    {"{",         "JSON; if it is the index of a checkpoint's shards, merge them into one file"},
    {"<",         "HTML or XML, which a failed download may leave"},
};
// clang-format on

/// Takes the header off the front of `file`, which leaves the data.
std::string_view take_header(std::string_view& file) {
  uint64_t size = 0;
  if (file.empty()) refuse("the file is empty");
  if (file.size() < sizeof size) refuse("it is cut short, within the size of its header");
  std::memcpy(&size, file.data(), sizeof size);
  // The format has no magic number, but the start of any other reads as a huge size.
  if (size > kLongestHeader) {
    if (file.substr(sizeof size).starts_with("{\"")) {
      refuse("its header takes {} bytes, and the limit is {}", size, kLongestHeader);
    }
    for (const auto& [start, what] : kOtherFormats) {
      if (file.starts_with(start)) refuse("it is not a safetensors file, but {}", what);
    }
    refuse("it is not a safetensors file");
  }
  file.remove_prefix(sizeof size);
  if (size > file.size()) {
    refuse("it is cut short: its header takes {} bytes, of which it has {}", size, file.size());
  }
  return std::exchange(file, file.substr(size)).substr(0, size);
}

Ints sizes_in(const json& entry, const char* field, std::string_view name) {
  const auto is_size = [](const json& value) {
    return value.is_number_unsigned() && value.get<uint64_t>() <= INT64_MAX;
  };
  const auto list = entry.find(field);
  if (list == entry.end() || !list->is_array() ||
      !std::all_of(list->begin(), list->end(), is_size)) {
    refuse("the tensor {:?} needs a list of whole numbers as its \"{}\"", name, field);
  }
  return list->get<Ints>();
}

bool takes_exactly(const ArrayType& type, int64_t bytes) {
  if (std::ranges::count(type.dims, 0) > 0) return bytes == 0;
  int64_t product = byte_size(type.element);
  for (const int64_t size : type.dims) {
    if (__builtin_mul_overflow(product, size, &product)) return false;
  }
  return product == bytes;
}

Tensor read_entry(std::string_view name, const json& entry, std::string_view data) {
  const auto dtype = entry.find("dtype");
  if (dtype == entry.end() || !dtype->is_string()) refuse("the tensor {:?} has no \"dtype\"", name);
  const Ints offsets = sizes_in(entry, "data_offsets", name);
  if (offsets.size() != 2 || offsets[0] > offsets[1]) {
    refuse("the \"data_offsets\" of the tensor {:?} are not a start and an end", name);
  }
  Tensor tensor{dtype->get<std::string>(), sizes_in(entry, "shape", name)};
  const int64_t bytes = offsets[1] - offsets[0];
  if (const auto type = tensor.type(); type && !takes_exactly(*type, bytes)) {
    refuse("the tensor {:?} is {}, which does not fit its {} bytes", name, tensor.describe(),
           bytes);
  }
  if (offsets[1] > std::ssize(data)) {
    refuse("it is cut short: the tensor {:?} ends at byte {} of the data, which has {}", name,
           offsets[1], data.size());
  }
  tensor.data = data.substr(offsets[0], bytes);
  return tensor;
}

/// Each entry is dropped from the tree of JSON values once it is read, so the tree stays small.
Tensors read_entries(std::string_view header, std::string_view data) try {
  using enum json::parse_event_t;
  Tensors tensors;
  std::string name;
  const auto keeps = [&](int depth, json::parse_event_t event, json& parsed) {
    // The only objects are the header and its entries, and the only arrays are in those.
    if ((event == object_start && depth > 1) || (event == array_start && depth != 2) ||
        (event == value && depth == 0)) {
      refuse("its header is not a table of tensors");
    }
    if (depth != 1 || event == object_start) return true;
    if (event == key) {
      name = parsed.get<std::string>();
      return true;
    }
    if (name != "__metadata__" && !tensors.emplace(name, read_entry(name, parsed, data)).second) {
      refuse("it holds the tensor {:?} twice", name);
    }
    return false;
  };
  std::ignore = json::parse(header, keeps);
  return tensors;
} catch (const json::parse_error& error) {
  refuse("its header is not JSON, at byte {}", error.byte);
} catch (const json::out_of_range&) {
  refuse("its header has a number that is out of range");
}

void check_layout(const Tensors& tensors, std::string_view data) {
  std::vector<std::tuple<size_t, size_t, std::string_view>> extents;
  for (const auto& [name, tensor] : tensors) {
    if (tensor.data.empty()) continue;
    extents.emplace_back(tensor.data.data() - data.data(), tensor.data.size(), name);
  }
  std::ranges::sort(extents);
  size_t reached = 0;
  std::string_view previous;
  for (const auto& [start, size, name] : extents) {
    if (start < reached) refuse("the tensors {:?} and {:?} overlap", previous, name);
    if (start > reached) refuse("the data has a gap before the tensor {:?}", name);
    reached += size;
    previous = name;
  }
  if (reached < data.size()) {
    refuse("it has {} after its last tensor", count_of(data.size() - reached, "byte"));
  }
}

}  // namespace

std::optional<ArrayType> Tensor::type() const {
  for (const auto& [name, element] : kDtypes) {
    if (name == dtype) return ArrayType{element, shape};
  }
  return std::nullopt;
}

std::string Tensor::describe() const {
  if (const auto known = type()) return to_string(*known);
  return fmt::format("{}[{}]", escape_controls(dtype), fmt::join(shape, ","));
}

Tensors read(std::string_view file) {
  const std::string_view header = take_header(file);
  Tensors tensors = read_entries(header, file);
  check_layout(tensors, file);
  return tensors;
}

}  // namespace hlod::safetensors
