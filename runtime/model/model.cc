#include "runtime/model/model.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstring>

#include "proto/hlox.h"
#include "runtime/model/manifest.h"
#include "runtime/model/safetensors.h"
#include "support/descriptor.h"
#include "support/files.h"
#include "support/text.h"

namespace hlod {
namespace {

using Names = std::vector<std::string>;

/// Returns `work()`, and says of a failure which file it is about.
auto about(std::string_view file, const auto& work) {
  try {
    return work();
  } catch (const Error& error) {
    fail(error.fault(), "{}: {}", file, error.what());
  }
}

/// All the memory that a model's weights lie in.
class WeightMemory {
 public:
  /// Maps a file, so that processes share its pages. A pipe has to be read instead.
  std::string_view open(const std::string& path) {
    std::error_code not_a_file;
    const size_t size = std::filesystem::file_size(path, not_a_file);
    if (not_a_file || size == 0) return keep(std::make_shared<std::string>(read_file(path)));
    const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
    if (!file) refuse("cannot read {}: {}", path, describe_errno());
    void* start = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.get(), 0);
    if (start == MAP_FAILED) fail(Fault::environment, "cannot map {}: {}", path, describe_errno());
    parts_.emplace_back(start, [size](void* mapped) { ::munmap(mapped, size); });
    return {static_cast<const char*>(start), size};
  }

 private:
  std::string_view keep(const std::shared_ptr<std::string>& bytes) {
    parts_.push_back(bytes);
    return *bytes;
  }

  std::vector<std::shared_ptr<const void>> parts_;
};

/// Returns the weight's data, if it is there under any of its names.
std::optional<std::string_view> find_weight(const safetensors::Tensors& tensors, const Names& names,
                                            const ArrayType& type) {
  const safetensors::Tensors::value_type* first = nullptr;
  for (const std::string& name : names) {
    const auto entry = tensors.find(name);
    if (entry == tensors.end()) continue;
    if (entry->second.type() != type) {
      refuse("the tensor {:?} is {}, but the model takes {}", name, entry->second.describe(),
             to_string(type));
    }
    if (first && first->second.data != entry->second.data) {
      refuse("the tensors {:?} and {:?} differ, but the model ties them", first->first, name);
    }
    first = &*entry;
  }
  return first ? std::optional(first->second.data) : std::nullopt;
}

/// A checkpoint of a wrapped model has a prefix on every name, which is worth pointing out.
std::string hint_for(const std::string& name, const safetensors::Tensors& tensors) {
  for (const auto& [other, tensor] : tensors) {
    if (other.ends_with("." + name) || name.ends_with("." + other)) {
      return fmt::format("; it has one named {:?}", other);
    }
  }
  return "";
}

safetensors::Tensors own_tensors(std::string_view section) {
  if (section.empty()) return {};
  return about("the executable's own tensors", [&] { return safetensors::read(section); });
}

struct Weight {
  Names names;
  ArrayType type;
  std::optional<std::string_view> data;

  bool is_found() const { return data.has_value(); }
};

void take_from(const safetensors::Tensors& checkpoint, std::vector<Weight>& weights) {
  std::vector<const Weight*> missing;
  for (Weight& weight : weights) {
    if (!weight.is_found()) weight.data = find_weight(checkpoint, weight.names, weight.type);
    if (!weight.is_found()) missing.push_back(&weight);
  }
  if (missing.empty()) return;
  const Weight& first = *missing.front();
  refuse("it lacks the tensor {:?}, {}{}{}", first.names.front(), to_string(first.type),
         missing.size() > 1 ? fmt::format(", and {} more", missing.size() - 1) : "",
         hint_for(first.names.front(), checkpoint));
}

/// Lists the weights, with the data of those that the file holds itself.
std::vector<Weight> weights_of(const Executable& executable) {
  const HloxSections& sections = executable.sections();
  const safetensors::Tensors own = own_tensors(sections.tensors);
  std::vector<Weight> weights;
  for (const Names& names : read_manifest(sections.manifest, executable.fixed().size()).weights) {
    const ArrayType& type = executable.parameters()[executable.fixed()[weights.size()]];
    weights.push_back({names, type, find_weight(own, names, type)});
  }
  return weights;
}

}  // namespace

std::string write_model(const Executable& executable, std::string_view manifest,
                        std::string_view tensors) {
  HloxSections sections = executable.sections();
  read_manifest(manifest, fixed_arguments(sections).size());
  own_tensors(tensors);
  sections.manifest = manifest;
  sections.tensors = tensors;
  return write_hlox(sections);
}

std::string checkpoint_beside(std::string_view path) {
  constexpr std::string_view kSuffix = ".hlox";
  if (path.ends_with(kSuffix)) path.remove_suffix(kSuffix.size());
  return fmt::format("{}.safetensors", path);
}

Executable with_weights(Executable executable, const std::string& path,
                        const std::string& checkpoint) {
  if (executable.sections().manifest.empty()) {
    if (checkpoint.empty()) return executable;
    fail(Fault::usage, "{} names no weights, so it has no use for {}", path, checkpoint);
  }
  std::vector<Weight> weights = about(path, [&] { return weights_of(executable); });
  const auto memory = std::make_shared<WeightMemory>();
  if (!checkpoint.empty() || !std::ranges::all_of(weights, &Weight::is_found)) {
    const std::string source = checkpoint.empty() ? checkpoint_beside(path) : checkpoint;
    const std::string_view file =
        about(fmt::format("the weights of {}", path), [&] { return memory->open(source); });
    about(source, [&] { take_from(safetensors::read(file), weights); });
  }
  std::vector<Argument> arguments;
  for (const auto& [names, type, data] : weights) {
    arguments.push_back({type, data->data()});
  }
  return executable.bind(arguments, Residence::host, memory);
}

}  // namespace hlod
