#include "compiler/read/stablehlo/locations.h"

#include <climits>

#include <algorithm>
#include <tuple>

#include "compiler/ir/call_sites.h"

namespace hlod::stablehlo {
namespace {

/// Every instruction gets a copy of its path and its name.
constexpr size_t kLongestText = 200;

std::string_view ending_of(std::string_view text) {
  return text.substr(text.size() - std::min(text.size(), kLongestText));
}

/// Visits locations depth first, so a callee comes before its caller, until `accepts` takes one.
const mlir::Location* search(const mlir::Location& location, int& budget, const auto& accepts) {
  if (accepts(location)) return &location;
  for (const mlir::Location* child : location.children) {
    if (--budget < 0) break;
    if (const mlir::Location* found = search(*child, budget, accepts)) return found;
  }
  return nullptr;
}

const mlir::Location* search(const mlir::Location* location, const auto& accepts) {
  int budget = 128;  // A stack frame takes three, so this is about as deep as HLO's readers look.
  return location ? search(*location, budget, accepts) : nullptr;
}

/// A function, and the line in it at which it makes a call.
using StackFrame = std::tuple<std::string_view, std::string_view, int32_t>;

/// The frames of a location, from the outermost caller inwards.
std::vector<StackFrame> stack_of(const mlir::Location* location) {
  std::vector<StackFrame> frames;
  search(location, [&](const mlir::Location& each) {
    const bool is_frame = each.kind == mlir::Location::Kind::name && !each.children.empty() &&
                          each.children[0]->kind == mlir::Location::Kind::file;
    if (is_frame) frames.emplace_back(each.text, each.children[0]->text, each.children[0]->line);
    return false;
  });
  std::ranges::reverse(frames);
  return frames;
}

/// JAX wraps an op's call stack in its name, and that in its type, which ends with a colon.
std::string_view op_name_in(const mlir::Location* location) {
  using enum mlir::Location::Kind;
  const mlir::Location* named = search(location, [](const mlir::Location& each) {
    return each.kind != fused && !(each.kind == name && each.text.ends_with(':'));
  });
  return named && named->kind == name ? named->text : "";
}

}  // namespace

void locate_source(const mlir::Location* location, hlo::Origin& origin) {
  origin.op_name = ending_of(op_name_in(location));
  const mlir::Location* innermost = nullptr;
  const mlir::Location* own = search(location, [&](const mlir::Location& each) {
    if (each.kind != mlir::Location::Kind::file) return false;
    if (!innermost) innermost = &each;
    return hlo::is_users_file(each.text.substr(0, PATH_MAX));
  });
  const mlir::Location* chosen = own ? own : innermost;
  if (!chosen) return;
  origin.source_file = ending_of(chosen->text);
  origin.source_line = chosen->line;
}

std::string argument_name(const mlir::Region& region, int32_t index) {
  const mlir::Location* location =
      index < std::ssize(region.argument_locations) ? region.argument_locations[index] : nullptr;
  // A name that wraps a location is a stack frame, and no argument's name.
  const mlir::Location* named = search(location, [](const mlir::Location& each) {
    return each.kind != mlir::Location::Kind::fused;
  });
  const bool is_name =
      named && named->kind == mlir::Location::Kind::name &&
      (named->children.empty() || named->children[0]->kind == mlir::Location::Kind::unknown);
  return is_name ? std::string(named->text.substr(0, kLongestText)) : "arg" + std::to_string(index);
}

std::optional<std::vector<std::string_view>> only_stack(const mlir::Operation& module) {
  std::vector<StackFrame> longest;
  for (const mlir::Region& top : module.regions) {
    for (const mlir::Operation& function : top.operations()) {
      for (const mlir::Region& body : function.regions) {
        for (const mlir::Operation& op : body.operations()) {
          std::vector<StackFrame> stack = stack_of(op.location);
          if (stack.size() > longest.size()) std::swap(stack, longest);
          if (!std::equal(stack.begin(), stack.end(), longest.begin())) return std::nullopt;
        }
      }
    }
  }
  std::vector<std::string_view> functions;
  for (const auto& [function, file, line] : longest) functions.push_back(function);
  return functions;
}

}  // namespace hlod::stablehlo
