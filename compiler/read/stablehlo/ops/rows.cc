#include "compiler/read/stablehlo/ops/rows.h"

#include <bit>
#include <unordered_map>

namespace hlod::stablehlo {
namespace {

using Rows = std::unordered_map<std::string_view, const Row*>;

Rows index_rows() {
  Rows rows(512);
  for (const auto family :
       {sharding_rows, chlo_rows, elementwise_rows, movement_rows, control_flow_rows,
        reduction_rows, product_rows, collective_rows, custom_call_rows}) {
    for (const Row& row : family()) rows.emplace(row.name, &row);
  }
  return rows;
}

/// StableHLO's keywords are XLA's, except that those of random ops are upper case, and lack "rng_".
int64_t read_keyword(const OpImport& in, const Field& field) {
  std::string word(in.text(field.name));
  if (field.name.starts_with("rng_")) {
    for (char& c : word) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
    word.insert(0, "rng_");
  }
  if (const auto value = hlo::word_value(field.attr, word)) return *value;
  refuse("unknown {} {}", field.name, hlo::in_quotes(in.text(field.name)));
}

Ints read_field(const OpImport& in, const Field& field) {
  switch (field.form) {
    case Field::Form::number: return {in.integer(field.name)};
    case Field::Form::or_zero: return {in.integer(field.name, 0)};
    case Field::Form::optional: return in.flag(field.name) ? Ints{in.integer(field.name)} : Ints{};
    case Field::Form::list: return in.integers(field.name);
    case Field::Form::real:
      return {std::bit_cast<uint32_t>(static_cast<float>(in.real(field.name)))};
    case Field::Form::keyword: return {read_keyword(in, field)};
  }
  return {};
}

}  // namespace

const Row* find_row(std::string_view name) {
  static const Rows rows = index_rows();
  const auto find = [](std::string_view key) {
    const auto found = rows.find(key);
    return found == rows.end() ? nullptr : found->second;
  };
  if (const Row* row = find(name)) return row;
  // MHLO is the dialect that StableHLO grew from. Most of its ops have a twin there or in CHLO.
  constexpr std::string_view kMhlo = "mhlo.";
  if (!name.starts_with(kMhlo)) return nullptr;
  const std::string bare(name.substr(kMhlo.size()));
  const Row* twin = find("stablehlo." + bare);
  return twin ? twin : find("chlo." + bare);
}

Attributes read_fields(const OpImport& in) {
  Attributes attributes;
  for (const Field& field : in.row().fields) attributes.set(field.attr, read_field(in, field));
  return attributes;
}

Attributes read_window(const OpImport& in, Ints sizes, const Ints& padding,
                       std::string_view base_dilation, std::string_view window_dilation) {
  const size_t rank = sizes.size();
  const auto read = [&](std::string_view name, int64_t if_absent) {
    Ints values = in.integers(name);
    if (values.empty()) values.resize(rank, if_absent);
    if (values.size() != rank) refuse("{} should have length {}", name, rank);
    return values;
  };
  if (!padding.empty() && padding.size() != 2 * rank) refuse("padding should have {} pairs", rank);
  Ints low(rank), high(rank);
  for (size_t i = 0; i < padding.size(); ++i) (i % 2 == 0 ? low : high)[i / 2] = padding[i];

  Attributes attributes = read_fields(in);
  attributes.set(Attr::padding_low, std::move(low));
  attributes.set(Attr::padding_high, std::move(high));
  attributes.set(Attr::window_size, std::move(sizes));
  attributes.set(Attr::window_stride, read("window_strides", 1));
  attributes.set(Attr::window_dilation, read(window_dilation, 1));
  attributes.set(Attr::base_dilation, read(base_dilation, 1));
  attributes.set(Attr::window_reversal, read("window_reversal", 0));
  return attributes;
}

Ids import_directly(OpImport& in) {
  return in.results(in.add(in.row().op, in.result_shape(), in.operands(), read_fields(in)));
}

Ids import_identity(OpImport& in) { return in.operands(); }

}  // namespace hlod::stablehlo
