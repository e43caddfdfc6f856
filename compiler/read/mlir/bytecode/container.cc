#include "compiler/read/mlir/bytecode/container.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "compiler/ir/module.h"
#include "proto/stablehlo_versions.h"
#include "support/numbers.h"

namespace hlod::mlir::bytecode {
namespace {

enum SectionId : uint8_t {
  kStringSection = 0,
  kDialectSection = 1,
  kEntrySection = 2,
  kEntrySizeSection = 3,
  kOperationSection = 4,
  kResourceSection = 5,
  kResourceSizeSection = 6,
  kPropertySection = 8,
  kSectionCount,
};

constexpr DialectName kKnownDialects[] = {
    {"builtin", Dialect::builtin}, {"vhlo", Dialect::vhlo}, {"stablehlo", Dialect::stablehlo},
    {"chlo", Dialect::chlo},       {"sdy", Dialect::sdy},
};

/// The producer of a portable artifact is "StableHLO_v" and its version. Other files have MLIR's.
void check_producer(Cursor& in) {
  const size_t length = in.rest().find('\0');
  if (length == std::string_view::npos) in.bytes(in.rest().size() + 1);
  const Cursor start = in;
  std::string_view producer = in.bytes(length + 1).substr(0, length);
  constexpr std::string_view kPortable = "StableHLO_v";
  if (!producer.starts_with(kPortable)) return;
  producer.remove_prefix(kPortable.size());
  const std::string_view written = producer;
  // The patch number stays 0, since a patch release changes no op.
  std::array<int64_t, 3> version{};
  version[0] = consume_number<int64_t>(producer).value_or(0);
  if (producer.starts_with('.')) producer.remove_prefix(1);
  version[1] = consume_number<int64_t>(producer).value_or(0);
  if (version > kNewestStableHlo) refuse_as_too_new(start, "StableHLO " + hlo::printable(written));
}

/// The lengths come first, last string first. Each counts the string's closing NUL.
void read_strings(Cursor in, Container& file) {
  std::vector<uint64_t> lengths(in.count());
  std::generate(lengths.rbegin(), lengths.rend(), [&] { return in.varint(); });
  file.strings.reserve(lengths.size());
  for (const uint64_t length : lengths) {
    if (length == 0) in.damaged("a string has no end");
    file.strings.push_back(in.bytes(length).substr(0, length - 1));
  }
  in.expect_end("the strings");
}

/// A name is the index of a string, with a flag from `flagged_since` on.
std::pair<std::string_view, bool> read_name(Cursor& in, const Container& file,
                                            Version flagged_since) {
  if (file.version < flagged_since) return {file.string(in), false};
  const auto [index, flag] = in.flagged();
  return {in.look_up(file.strings, index, "string"), flag};
}

void read_dialects(Cursor in, Container& file) {
  for (size_t left = in.count(); left > 0; --left) {
    const auto [name, has_version] = read_name(in, file, kDialectVersions);
    // A dialect's own version is not needed, since an op's properties show which layout they have.
    if (uint8_t id = 0; has_version) in.section(id);
    const auto* known = std::ranges::find(kKnownDialects, name, &DialectName::name);
    file.dialects.push_back(
        {name, known == std::end(kKnownDialects) ? Dialect::other : known->dialect});
  }
  // The version that made locations optional also added the number of op names.
  if (file.version >= kOptionalArgumentLocations) file.op_names.reserve(in.count());
  while (!in.at_end()) {
    const std::string_view dialect = in.look_up(file.dialects, in.varint(), "dialect").name;
    for (size_t left = in.count(); left > 0; --left) {
      const auto [name, was_registered] = read_name(in, file, kProperties);
      file.op_names.push_back({dialect, name, was_registered});
    }
  }
}

/// `sizes` lists the attributes and then the types, in runs of one dialect. `data` holds them.
void read_entries(Cursor sizes, Cursor data, Container& file) {
  const size_t attribute_count = sizes.count();
  const size_t type_count = sizes.count();
  const auto read_runs = [&](std::vector<Entry>& entries, size_t count) {
    entries.reserve(count);
    while (entries.size() < count) {
      const uint64_t dialect = sizes.varint();
      sizes.look_up(file.dialects, dialect, "dialect");
      for (size_t left = sizes.count(); left > 0; --left) {
        const auto [size, is_encoded] = sizes.flagged();
        entries.push_back({data.part(size), static_cast<uint32_t>(dialect), !is_encoded});
      }
    }
  };
  read_runs(file.attributes, attribute_count);
  read_runs(file.types, type_count);
  sizes.expect_end("the list of attributes and types");
}

void read_properties(Cursor in, Container& file) {
  if (in.at_end()) return;
  file.properties.resize(in.count());
  for (Cursor& record : file.properties) record = in.part(in.varint());
  in.expect_end("the properties");
}

/// Resources come in groups: first those of tools, and then those of dialects. Attributes refer
/// only to the dialects' resources.
void read_resources(Cursor sizes, Cursor data, Container& file) {
  constexpr uint8_t kBlob = 0;
  if (sizes.at_end()) return;
  const size_t groups_of_tools = sizes.count();
  for (size_t group = 0; !sizes.at_end(); ++group) {
    sizes.varint();  // The group's owner.
    for (size_t left = sizes.count(); left > 0; --left) {
      sizes.varint();  // The resource's name.
      Cursor resource = data.part(sizes.varint());
      const uint8_t kind = sizes.byte();
      if (group < groups_of_tools) continue;
      std::optional<std::string_view>& blob = file.resources.emplace_back();
      if (kind != kBlob || resource.at_end()) continue;
      const uint64_t alignment = resource.varint();
      const uint64_t size = resource.varint();
      resource.align(alignment);
      blob = resource.bytes(size);
    }
  }
}

}  // namespace

Container read_container(std::string_view bytes) {
  Cursor in(bytes);
  if (!bytes.starts_with(kMagic)) in.refuse("this is not MLIR bytecode");
  in.bytes(kMagic.size());
  Container file{.size = bytes.size(), .version = in.varint()};
  const Cursor after_version = in;
  check_producer(in);
  if (file.version > kNewestVersion) {
    refuse_as_too_new(after_version, fmt::format("version {} of MLIR's bytecode", file.version));
  }

  std::array<std::optional<Cursor>, kSectionCount> sections;
  while (!in.at_end()) {
    const Cursor start = in;
    uint8_t id = 0;
    const Cursor data = in.section(id);
    std::optional<Cursor>& section = start.look_up(sections, id, "kind of section");
    if (section) start.damaged("section {} appears twice", id);
    section = data;
  }
  const auto required = [&](SectionId id, std::string_view what) {
    if (!sections[id]) in.refuse(fmt::format("the bytecode is cut short: it has no {}", what));
    return *sections[id];
  };
  read_strings(required(kStringSection, "strings"), file);
  read_dialects(required(kDialectSection, "dialects"), file);
  const Cursor entries = required(kEntrySection, "attributes");
  read_entries(required(kEntrySizeSection, "list of attributes"), entries, file);
  if (file.version >= kProperties) read_properties(required(kPropertySection, "properties"), file);
  read_resources(sections[kResourceSizeSection].value_or(in),
                 sections[kResourceSection].value_or(in), file);
  file.operations = required(kOperationSection, "ops");
  return file;
}

void refuse_as_too_new(const Cursor& in, std::string_view what) {
  in.refuse(fmt::format(
      "hlod cannot read {0}. It reads portable StableHLO from {1} to {2}: convert the module with "
      "'stablehlo-translate --serialize --target={2}', or pass its text",
      what, fmt::join(kOldestStableHlo, "."), fmt::join(kNewestStableHlo, ".")));
}

}  // namespace hlod::mlir::bytecode
