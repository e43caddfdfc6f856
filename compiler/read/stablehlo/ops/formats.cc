// Imports the layouts and the kinds of memory that an entry function asks for, and chooses the
// layouts that it leaves to the compiler.

#include <unordered_map>

#include "compiler/ir/bounds.h"
#include "compiler/ir/dim_lists.h"
#include "compiler/read/stablehlo/importer.h"
#include "compiler/read/stablehlo/ops/rows.h"
#include "compiler/read/stablehlo/ops/shardings.h"
#include "support/numbers.h"

namespace hlod::stablehlo {
namespace {

bool orders_dims(const Ints& order, size_t rank) {
  return order.size() == rank && rank <= hlo::kMaxRank &&
         std::ranges::is_permutation(order, counting(std::ssize(order)));
}

Ints reversed_order(const Ints& order) { return {order.rbegin(), order.rend()}; }

std::string_view text_among(mlir::NamedAttributes attributes, std::string_view name) {
  // Bytecode can share one long text among all the arguments, and no real one is near this long.
  constexpr size_t kLongest = 256;
  const mlir::Attribute* found = mlir::find(attributes, name);
  return found ? found->text.substr(0, kLongest) : "";
}

/// Parses a layout as HLO writes it, such as "{0,1}" or "{1,0:E(4)}". Of what may follow the colon,
/// only tiles would move an element, since hlod never packs several into a byte.
Ints parse_major_to_minor(std::string_view text, const Shape& shape) {
  Ints order;
  std::string_view rest = text.substr(1);
  while (const auto dim = consume_number<int64_t>(rest)) {
    order.push_back(*dim);
    if (rest.starts_with(',')) rest.remove_prefix(1);
  }
  const bool is_whole =
      text.starts_with('{') && text.ends_with('}') && (rest.size() == 1 || rest.starts_with(':'));
  if (!is_whole || shape.is_tuple() || !orders_dims(order, shape.rank())) {
    refuse("{} is no layout for {}", hlo::in_quotes(text), hlo::printable(to_string(shape)));
  }
  if (rest.find("T(") != rest.npos)
    refuse("not supported: the tiled layout {}", hlo::in_quotes(text));
  return reversed_order(order);
}

/// Follows the orders of dimensions through a function's own ops, to find the layout in which each
/// value costs the least to return: a transpose is free if its result stays in its operand's order.
/// A constraint names an order outright. Any choice gives the same values.
class NaturalOrders {
 public:
  explicit NaturalOrders(const mlir::Context& context) : context_(context) {}

  void set(mlir::Value value, Ints order) {
    if (!orders_dims(order, rank_of(value)) || std::ranges::is_sorted(order)) return;
    orders_[value] = std::move(order);
  }

  void follow(const mlir::Operation& op) {
    if (op.results.size == 1 && !op.operands.empty()) set(op.results[0], order_after(op));
  }

  /// It is empty for row-major.
  Ints of(mlir::Value value) const {
    const auto found = orders_.find(value);
    return found == orders_.end() ? Ints() : found->second;
  }

 private:
  size_t rank_of(mlir::Value value) const { return context_.type_of(value).dims.size(); }

  Ints order_after(const mlir::Operation& op) const {
    const AttributeReader attributes(op.attributes);
    const std::string_view target = text_among(op.attributes, "call_target_name");
    if (target == "LayoutConstraint") {
      const mlir::Attribute* all = attributes.find("result_layouts");
      if (!all || all->items.empty()) return {};
      return reversed_order(mlir::as_integers(*all->items[0]).value_or(Ints()));
    }
    const Row* row = find_row(op.name);
    if (row && row->op == Op::transpose) {
      const Ints permutation = attributes.integers("permutation"), before = of(op.operands[0]);
      if (!orders_dims(permutation, rank_of(op.operands[0]))) return {};
      return before.empty() ? inverse(permutation) : picked(inverse(permutation), before);
    }
    const bool only_annotates = op.name.starts_with("sdy.") || target == "Sharding" ||
                                target == "annotate_device_placement";
    if (!only_annotates && !(row && has(row->op, hlo::elementwise))) return {};
    for (const mlir::Value operand : op.operands) {
      if (orders_.contains(operand)) return of(operand);
    }
    return {};
  }

  const mlir::Context& context_;
  std::unordered_map<mlir::Value, Ints> orders_;
};

bool leaves_layout_open(const mlir::Attribute* attributes) {
  return text_among(attributes->entries, "mhlo.layout_mode") == "auto";
}

bool names_format(const mlir::Attribute* all) {
  return all && std::ranges::any_of(all->items, [](const mlir::Attribute* own) {
           return mlir::find(own->entries, "mhlo.layout_mode") ||
                  mlir::find(own->entries, "mhlo.memory_kind");
         });
}

/// Appends the format of an argument or a result once for each of its arrays and tokens.
void add_format(std::vector<hlo::Format>& formats, mlir::NamedAttributes attributes,
                const Shape& shape, Ints if_open) {
  hlo::Format format{.memory_kind = std::string(text_among(attributes, "mhlo.memory_kind"))};
  const std::string_view layout = text_among(attributes, "mhlo.layout_mode");
  if (layout == "auto") {
    if (std::ssize(if_open) == shape.rank()) format.major_to_minor = std::move(if_open);
  } else if (!layout.empty() && layout != "default") {
    try {
      format.major_to_minor = parse_major_to_minor(layout, shape);
    } catch (const Error& error) {
      format.problem = error.what();
    }
  }
  if (std::ranges::is_sorted(format.major_to_minor)) format.major_to_minor.clear();
  formats.insert(formats.end(), leaves_and_tokens(&shape).size(), format);
}

}  // namespace

void import_formats(Importer& importer, const mlir::Operation& function,
                    const hlo::Computation& entry) {
  const mlir::Attribute* of_arguments = mlir::find(function.attributes, "arg_attrs");
  const mlir::Attribute* of_results = mlir::find(function.attributes, "res_attrs");
  if (!names_format(of_arguments) && !names_format(of_results)) return;

  const mlir::Region& body = function.regions[0];
  NaturalOrders natural(importer.context());
  std::vector<hlo::Format> parameters, results;
  for (int32_t i = 0; i < body.arguments.size; ++i) {
    const Shape& shape = *entry[entry.parameters[i]].shape;
    add_format(parameters, attributes_at(of_arguments, i), shape, {});
    if (shape.is_array()) natural.set(body.arguments[i], parameters.back().major_to_minor);
  }
  if (of_results && std::ranges::any_of(of_results->items, leaves_layout_open)) {
    for (const mlir::Operation& op : body.operations()) natural.follow(op);
  }
  const Shape& root = *entry[entry.root].shape;
  const std::span<const mlir::Value> returned = body.operations().back().operands;
  for (size_t i = 0; i < returned.size(); ++i) {
    add_format(results, attributes_at(of_results, i),
               returned.size() == 1 ? root : *root.members[i], natural.of(returned[i]));
  }
  importer.builder().set_formats(std::move(parameters), std::move(results));
}

}  // namespace hlod::stablehlo
