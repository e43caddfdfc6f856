#include "compiler/read/hlo_text/group_syntax.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "compiler/ir/module.h"
#include "support/error.h"

namespace hlod::hlo {
namespace {

Ints integers_until(Scanner& scanner, char close) {
  Ints values;
  scanner.items_until(close, [&] { values.push_back(scanner.integer()); });
  return values;
}

/// Parses an iota that is reshaped and perhaps transposed, such as "[2,2]T(1,0)".
Ints parse_iota(Scanner& scanner) {
  scanner.expect('[');
  const Ints dims = integers_until(scanner, ']');
  return transposed_iota(dims, scanner.eat("T(") ? integers_until(scanner, ')') : Ints{});
}

std::string_view parse_axis_name(Scanner& scanner) {
  return scanner.string(scanner.peek() == '"' ? '"' : '\'');
}

Groups parse_mesh(Scanner& scanner) {
  MeshGroups mesh;
  std::vector<std::string_view> names;
  scanner.expect('[');
  scanner.items_until(']', [&] {
    names.push_back(parse_axis_name(scanner));
    scanner.expect('=');
    mesh.axes.push_back(scanner.integer());
  });
  if (scanner.eat(',')) {
    if (!scanner.eat("device_ids=(")) scanner.expected("'device_ids=('");
    const bool is_iota = scanner.peek() == '[';
    mesh.devices = is_iota ? parse_iota(scanner) : integers_until(scanner, ')');
    if (is_iota) scanner.expect(')');
  }
  scanner.expect('{');
  scanner.items_until('}', [&] {
    const std::string_view name = parse_axis_name(scanner);
    const auto axis = std::ranges::find(names, name);
    if (axis == names.end()) refuse("the mesh has no axis {}", in_quotes(name));
    MeshGroups::Span& span = mesh.spans.emplace_back(MeshGroups::Span{axis - names.begin()});
    if (!scanner.eat(":(")) return;
    span.before = scanner.integer();
    scanner.expect(')');
    span.size = scanner.integer();
  });
  return mesh.groups();
}

}  // namespace

Groups parse_groups(Scanner& scanner) {
  if (scanner.eat_keyword("mesh")) return parse_mesh(scanner);
  if (scanner.eat('[')) {
    const Ints sizes = integers_until(scanner, ']');
    if (sizes.size() != 2) refuse("replica_groups should begin with [groups,size]");
    if (!scanner.eat("<=")) scanner.expected("'<='");
    return equal_groups(sizes[0], sizes[1], parse_iota(scanner));
  }
  Groups groups;
  scanner.expect('{');
  scanner.items_until('}', [&] { groups.push_back(scanner.integer_list()); });
  return groups;
}

std::string print_groups(const Groups& groups) {
  std::string text;
  for (const Ints& group : groups) {
    text += fmt::format("{}{{{}}}", text.empty() ? "" : ",", fmt::join(group, ","));
  }
  return "{" + text + "}";
}

}  // namespace hlod::hlo
