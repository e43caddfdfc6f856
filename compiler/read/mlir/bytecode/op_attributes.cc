#include "compiler/read/mlir/bytecode/op_attributes.h"

#include <algorithm>
#include <array>

#include "compiler/ir/module.h"
#include "compiler/read/mlir/bytecode/properties.h"

namespace hlod::mlir::bytecode {
namespace {

/// Ops share dictionaries, so without a limit their lists could be quadratic in the file's size.
/// The densest real op is a convolution, with 17 attributes in 8 bytes.
constexpr uint64_t kAttributesPerByte = 8;

/// No dialect has names this long. The limit keeps a name cheap to copy.
constexpr size_t kLongestName = 200;

std::string stored_name(const OpName& op) { return fmt::format("{}.{}", op.dialect, op.name); }

/// VHLO is StableHLO and `func` in one dialect, with a version after each name.
std::string normal_name(const OpName& op) {
  if (op.dialect != "vhlo") return stored_name(op);
  const std::string_view name = op.name.substr(0, op.name.rfind("_v"));
  return fmt::format("{}.{}", name == "func" || name == "call" ? "func" : "stablehlo", name);
}

/// The list is dense, or else it has only the sizes that are not 0, each packed with its index.
std::array<int64_t, 2> segment_sizes(Cursor& in) {
  std::array<int64_t, 2> sizes{};
  const auto [count, is_sparse] = in.flagged();
  if (count > sizes.size()) in.damaged("an op has {} groups of operands or results", count);
  const uint64_t index_bits = is_sparse && count > 0 ? in.varint() : 0;
  if (index_bits > 8) in.damaged("an index has {} bits", index_bits);
  for (uint64_t i = 0; i < count; ++i) {
    const uint64_t packed = in.varint();
    const uint64_t index = is_sparse ? packed & ((1 << index_bits) - 1) : i;
    in.look_up(sizes, index, "group") = static_cast<int64_t>(packed >> index_bits);
  }
  return sizes;
}

/// Whether `record` has exactly the fields of `layout`.
bool fits(std::string_view layout, Cursor record) {
  while (!layout.empty() && !record.at_end()) {
    if (!take_word(layout).ends_with('#')) {
      record.varint();
      continue;
    }
    const auto [count, is_sparse] = record.flagged();
    for (uint64_t left = count + (is_sparse && count > 0); left > 0; --left) {
      if (record.at_end()) return false;
      record.varint();
    }
  }
  return layout.empty() && record.at_end();
}

}  // namespace

OpAttributes::OpAttributes(const Container& file, Decoder& decoder, Context& context)
    : file_(file),
      decoder_(decoder),
      context_(context),
      kinds_(file.op_names.size()),
      properties_(file.properties.size()),
      attributes_left_(kAttributesPerByte * file.size) {}

const OpAttributes::Kind& OpAttributes::read_kind(Cursor& in) {
  const Cursor start = in;
  const uint64_t index = in.varint();
  Kind& kind = start.look_up(kinds_, index, "op name");
  if (kind.stored) return kind;
  const OpName& op = file_.op_names[index];
  if (op.dialect.size() + op.name.size() > kLongestName) start.damaged("an op's name is too long");
  kind = {&op, context_.copy_text(normal_name(op)), property_layouts(op)};
  if (op.dialect == "vhlo" && kind.layouts.empty()) {
    refuse_as_too_new(start, "the op " + hlo::in_quotes(stored_name(op)));
  }
  return kind;
}

NamedAttributes OpAttributes::read(const Kind& kind, bool has_dictionary, bool has_properties,
                                   Cursor& in) {
  Cursor dictionary = in;
  if (has_dictionary) in.varint();
  NamedAttributes attributes = has_properties ? read_properties(kind, in) : NamedAttributes();
  if (has_dictionary) {
    list_.assign(attributes.begin(), attributes.end());
    append_dictionary(dictionary);
    attributes = context_.copy(list_);
  }
  spend(attributes.size(), in);
  return attributes;
}

NamedAttributes OpAttributes::read_properties(const Kind& kind, Cursor& in) {
  const uint64_t index = in.varint();
  Properties& known = in.look_up(properties_, index, "record of properties");
  if (known.kind == &kind) return known.attributes;

  Cursor record = file_.properties[index];
  list_.clear();
  if (kind.stored->was_registered) {
    const auto found = std::ranges::find_if(
        kind.layouts, [&](std::string_view layout) { return fits(layout, record); });
    if (found == kind.layouts.end()) {
      refuse_as_too_new(in, "the properties of " + hlo::in_quotes(stored_name(*kind.stored)));
    }
    for (std::string_view layout = *found; !layout.empty();) {
      const std::string_view field = take_word(layout);
      const Wire wire = field.ends_with('?') ? Wire::optional_attribute : Wire::attribute;
      Decoder::append(
          list_, field.substr(0, field.find_first_of("?#")),
          field.ends_with('#') ? read_segment_sizes(record) : decoder_.field({wire}, record));
    }
  } else {
    append_dictionary(record);
  }
  known = {&kind, context_.copy(list_)};
  return known.attributes;
}

void OpAttributes::append_dictionary(Cursor& in) {
  const Attribute& dictionary = decoder_.attribute(in);
  if (dictionary.kind != Attribute::Kind::dictionary) {
    in.damaged("an op's attributes are not a dictionary");
  }
  for (const auto& [name, value] : dictionary.entries) {
    const size_t before = list_.size();
    Decoder::append(list_, name, value);
    spend(std::max<size_t>(list_.size() - before, 1), in);
  }
}

void OpAttributes::spend(uint64_t attributes, const Cursor& in) {
  if (attributes > attributes_left_) {
    in.refuse(fmt::format("the ops have more than {} attributes for each byte of the module",
                          kAttributesPerByte));
  }
  attributes_left_ -= attributes;
}

const Attribute* OpAttributes::read_segment_sizes(Cursor& in) {
  return context_.make(
      Attribute{.kind = Attribute::Kind::integers, .integers = context_.copy(segment_sizes(in))});
}

}  // namespace hlod::mlir::bytecode
