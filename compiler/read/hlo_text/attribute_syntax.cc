#include "compiler/read/hlo_text/attribute_syntax.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "compiler/read/hlo_text/foreign_syntax.h"
#include "compiler/read/hlo_text/group_syntax.h"
#include "compiler/read/hlo_text/literal_syntax.h"
#include "compiler/read/hlo_text/scanner.h"
#include "compiler/read/module_builder.h"

namespace hlod::hlo {
namespace {

/// A field of a window that has one number for each dimension. "pad" has two, so it is handled
/// separately.
struct WindowPart {
  std::string_view key;
  Attr attr;
  int64_t fallback;
};

constexpr WindowPart kWindowParts[] = {
    {"size", Attr::window_size, 1},
    {"stride", Attr::window_stride, 1},
    {"lhs_dilate", Attr::base_dilation, 1},
    {"rhs_dilate", Attr::window_dilation, 1},
    {"rhs_reversal", Attr::window_reversal, 0},
};

/// One of the three parts of a convolution's dim_labels, such as "b01f" in "b01f_01io->b01f".
struct LabelWord {
  Attr attr;
  std::string_view before, first, last;  ///< Digits stand between `first` and `last`.

  /// Returns the label that stands for each item of the attribute.
  std::string labels(size_t rank) const {
    const size_t spatial = std::max<size_t>(rank, 2) - 2;
    return std::string(first)
        .append(std::string_view("0123456789").substr(0, spatial))
        .append(last);
  }
};

constexpr LabelWord kLabelWords[] = {
    {Attr::input_dims, "", "b", "f"},
    {Attr::kernel_dims, "_", "", "io"},
    {Attr::output_dims, "->", "b", "f"},
};

void parse_slice(Scanner& scanner, Attributes& attributes) {
  Ints starts, limits, strides;
  scanner.expect('{');
  scanner.items_until('}', [&] {
    scanner.expect('[');
    starts.push_back(scanner.integer());
    scanner.expect(':');
    limits.push_back(scanner.integer());
    strides.push_back(scanner.eat(':') ? scanner.integer() : 1);
    scanner.expect(']');
  });
  attributes.set(Attr::slice_starts, std::move(starts));
  attributes.set(Attr::slice_limits, std::move(limits));
  attributes.set(Attr::slice_strides, std::move(strides));
}

/// Reads items separated by 'x'. An 'x' after a blank is not a separator, but the start of the next
/// instruction's name.
template <class ReadItem>
void for_each_dimension(Scanner& scanner, ReadItem read_item) {
  if (!scanner.at_integer()) return;
  do {
    read_item();
  } while (scanner.peek_adjacent() == 'x' && scanner.eat('x'));
}

void parse_padding(Scanner& scanner, bool has_interior, Attributes& attributes) {
  Ints low, high, interior;
  for_each_dimension(scanner, [&] {
    low.push_back(scanner.integer());
    scanner.expect('_');
    high.push_back(scanner.integer());
    if (!has_interior) return;
    interior.push_back(scanner.peek_adjacent() == '_' && scanner.eat('_') ? scanner.integer() : 0);
  });
  attributes.set(Attr::padding_low, std::move(low));
  attributes.set(Attr::padding_high, std::move(high));
  attributes.set(Attr::padding_interior, std::move(interior));
}

void parse_window(Scanner& scanner, Attributes& attributes) {
  scanner.expect('{');
  while (!scanner.eat('}')) {
    const std::string_view key = scanner.name("a part of a window");
    scanner.expect('=');
    if (key == "pad") {
      parse_padding(scanner, false, attributes);
      continue;
    }
    const auto* part = std::ranges::find(kWindowParts, key, &WindowPart::key);
    if (part == std::end(kWindowParts)) refuse("a window has no part {}", in_quotes(key));
    Ints values;
    for_each_dimension(scanner, [&] { values.push_back(scanner.integer()); });
    attributes.set(part->attr, std::move(values));
  }
  const size_t rank = attributes.list(Attr::window_size).size();
  const auto fill_in = [&](Attr attr, int64_t fallback) {
    if (attributes.list(attr).empty()) attributes.set(attr, Ints(rank, fallback));
  };
  for (const WindowPart& part : kWindowParts) fill_in(part.attr, part.fallback);
  fill_in(Attr::padding_low, 0);
  fill_in(Attr::padding_high, 0);
}

void parse_labels(Scanner& scanner, Attributes& attributes) {
  for (const LabelWord& word : kLabelWords) {
    if (!word.before.empty() && !scanner.eat(word.before)) scanner.expected(in_quotes(word.before));
    const std::string_view given = scanner.alphanumerics();
    const std::string labels = word.labels(given.size());
    if (!std::ranges::is_permutation(given, labels)) {
      refuse("in dim_labels, {} should be some order of '{}'", in_quotes(given), labels);
    }
    Ints dims;
    for (const char label : labels) dims.push_back(static_cast<int64_t>(given.find(label)));
    attributes.set(word.attr, std::move(dims));
  }
}

Ints parse_pairs(Scanner& scanner) {
  Ints ends;
  for (const Ints& pair : parse_groups(scanner)) {
    if (pair.size() != 2) refuse("a pair needs one source and one target");
    ends.insert(ends.end(), pair.begin(), pair.end());
  }
  return ends;
}

std::string print_pairs(const Ints& ends) {
  Groups pairs;
  for (size_t i = 1; i < ends.size(); i += 2) pairs.push_back({ends[i - 1], ends[i]});
  return print_groups(pairs);
}

int64_t parse_bits(Scanner& scanner, ElementType element) {
  std::string bytes;
  parse_element(scanner, element, bytes);
  int64_t bits = 0;
  std::memcpy(&bits, bytes.data(), bytes.size());
  return bits;
}

/// Prints several lists interleaved, as in "0_1x2_3". `within` joins the items at one position, and
/// `between` separates one position from the next.
std::string zip(const Attributes& attributes, std::initializer_list<Attr> attrs,
                std::string_view within, std::string_view between) {
  std::string text;
  for (size_t d = 0; d < attributes.list(*attrs.begin()).size(); ++d) {
    if (d > 0) text += between;
    for (const Attr attr : attrs) {
      const Ints& values = attributes.list(attr);
      if (attr != *attrs.begin()) text += within;
      text += d < values.size() ? std::to_string(values[d]) : "?";
    }
  }
  return text;
}

std::string print_window(const Attributes& attributes) {
  const auto all_are = [&](Attr attr, int64_t value) {
    return std::ranges::all_of(attributes.list(attr), [&](int64_t item) { return item == value; });
  };
  std::string text;
  for (const WindowPart& part : kWindowParts) {
    if (part.attr != Attr::window_size && all_are(part.attr, part.fallback)) continue;
    text += fmt::format("{}{}={}", text.empty() ? "" : " ", part.key,
                        zip(attributes, {part.attr}, "", "x"));
  }
  if (!all_are(Attr::padding_low, 0) || !all_are(Attr::padding_high, 0)) {
    text += " pad=" + zip(attributes, {Attr::padding_low, Attr::padding_high}, "_", "x");
  }
  return "{" + text + "}";
}

std::string print_labels(const Attributes& attributes) {
  std::string text;
  for (const LabelWord& word : kLabelWords) {
    const Ints& dims = attributes.list(word.attr);
    const std::string labels = word.labels(dims.size());
    std::string placed(dims.size(), '?');
    for (size_t i = 0; i < std::min(dims.size(), labels.size()); ++i) {
      if (dims[i] >= 0 && dims[i] < std::ssize(dims)) placed[dims[i]] = labels[i];
    }
    text.append(word.before).append(placed);
  }
  return text;
}

std::string print_value(const Spelling& spelling, const Attributes& attributes) {
  using enum Attr;
  const int64_t number = attributes.number(spelling.attr);
  switch (spelling.syntax) {
    case Syntax::number: return std::to_string(number);
    case Syntax::list: return "{" + zip(attributes, {spelling.attr}, "", ",") + "}";
    case Syntax::flag: return number != 0 ? "true" : "false";
    case Syntax::real:
      return print_element(ElementType::f32, reinterpret_cast<const char*>(&number));
    case Syntax::word: {
      const std::string word(words(spelling.attr)[number]);
      return spelling.attr == target ? '"' + word + '"' : word;
    }
    case Syntax::config: return '"' + zip(attributes, {config}, "", ",") + '"';
    case Syntax::pairs: return print_pairs(attributes.list(spelling.attr));
    case Syntax::groups: return print_groups(groups_of(attributes));
    case Syntax::slice:
      return "{[" + zip(attributes, {slice_starts, slice_limits, slice_strides}, ":", "], [") +
             "]}";
    case Syntax::padding:
      return zip(attributes, {padding_low, padding_high, padding_interior}, "_", "x");
    case Syntax::window: return print_window(attributes);
    case Syntax::labels: break;
  }
  return print_labels(attributes);
}

/// Returns whether the attribute has its default value, so that the printer can leave it out.
bool has_default_value(const Spelling& spelling, const Attributes& attributes) {
  if (spelling.fallback) return attributes.number(spelling.attr) == *spelling.fallback;
  if (spelling.syntax == Syntax::groups || spelling.syntax == Syntax::pairs) return false;
  return !spelling.is_required() && attributes.list(spelling.attr).empty();
}

}  // namespace

void parse_attribute(Scanner& scanner, const Spelling& spelling, ModuleBuilder& builder,
                     Attributes& attributes) {
  const Attr attr = spelling.attr;
  switch (spelling.syntax) {
    case Syntax::number: return attributes.set(attr, {scanner.integer()});
    case Syntax::list: return attributes.set(attr, scanner.integer_list());
    case Syntax::flag:
      return attributes.set(attr, parse_bits(scanner, ElementType::pred) != 0 ? Ints{1} : Ints{});
    case Syntax::real: return attributes.set(attr, {parse_bits(scanner, ElementType::f32)});
    case Syntax::word:
      return attributes.set(
          attr, {scanner.peek() == '"' ? builder.word(spelling, parse_c_string(scanner))
                                       : builder.word(spelling, scanner.name("a word"))});
    case Syntax::config:
      if (scanner.peek() == '"') return builder.note_config(parse_c_string(scanner));
      return builder.note_config(scanner.skip_value());
    case Syntax::pairs: return attributes.set(attr, parse_pairs(scanner));
    case Syntax::groups: return set_groups(attributes, parse_groups(scanner));
    case Syntax::slice: return parse_slice(scanner, attributes);
    case Syntax::padding: return parse_padding(scanner, true, attributes);
    case Syntax::window: return parse_window(scanner, attributes);
    case Syntax::labels: return parse_labels(scanner, attributes);
  }
}

std::string print_attributes(const Instruction& instruction) {
  if (instruction.op == Op::foreign_call) return summarize_foreign_call(instruction);
  std::string text;
  std::string_view previous_key;
  for (const Spelling& spelling : spellings(instruction.op)) {
    if (std::exchange(previous_key, spelling.key) == spelling.key) continue;
    if (has_default_value(spelling, instruction.attributes)) continue;
    text += fmt::format(", {}={}", spelling.key, print_value(spelling, instruction.attributes));
  }
  return text;
}

}  // namespace hlod::hlo
