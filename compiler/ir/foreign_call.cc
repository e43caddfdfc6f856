// A call is held as one list of integers, so that it is hashed and compared as any attribute is.
// The list has the fields in a fixed order, and each list or text comes after its length.

#include "compiler/ir/foreign_call.h"

#include <algorithm>
#include <cstring>

namespace hlod::hlo {
namespace {

class CallEncoder {
 public:
  Ints words;

  void add(int64_t number) { words.push_back(number); }
  void add(const std::string& text) {
    add(std::ssize(text));
    const size_t start = words.size();
    words.resize(start + (text.size() + 7) / 8);
    std::memcpy(words.data() + start, text.data(), text.size());
  }
  void add(const ForeignCall::Alias& alias) {
    add(alias.operand);
    add(alias.result);
  }
  void add(const ArrayType& type) {
    add(static_cast<int64_t>(type.element));
    add(type.dims);
  }
  void add(const ForeignAttribute& attribute) {
    add(attribute.name);
    add(static_cast<int64_t>(attribute.kind));
    add(static_cast<int64_t>(attribute.type));
    add(attribute.value);
    add(attribute.entries);
  }
  template <class T>
  void add(const std::vector<T>& items) {
    add(std::ssize(items));
    for (const T& item : items) add(item);
  }
};

class CallDecoder {
 public:
  explicit CallDecoder(const Instruction& call)
      : next_(call.attributes.list(Attr::foreign).data()) {}

  int64_t number() { return *next_++; }
  void read(int64_t& value) { value = number(); }
  void read(std::string& text) {
    const size_t size = number();
    text.assign(reinterpret_cast<const char*>(next_), size);
    next_ += (size + 7) / 8;
  }
  void read(ForeignCall::Alias& alias) { alias = {number(), number()}; }
  void read(ArrayType& type) {
    type.element = static_cast<ElementType>(number());
    read(type.dims);
  }
  void read(ForeignAttribute& attribute) {
    read(attribute.name);
    attribute.kind = static_cast<ForeignAttribute::Kind>(number());
    attribute.type = static_cast<ElementType>(number());
    read(attribute.value);
    read(attribute.entries);
  }
  template <class T>
  void read(std::vector<T>& items) {
    items.resize(number());
    for (T& item : items) read(item);
  }

 private:
  const int64_t* next_;
};

std::vector<Ints> without_row_major(std::vector<Ints> layouts) {
  for (Ints& layout : layouts) {
    int64_t expected = std::ssize(layout);
    if (std::ranges::all_of(layout, [&](int64_t d) { return d == --expected; })) layout.clear();
  }
  while (!layouts.empty() && layouts.back().empty()) layouts.pop_back();
  return layouts;
}

}  // namespace

ForeignAttribute ForeignAttribute::integer(std::string name, ElementType type, int64_t value) {
  return {std::move(name), Kind::scalar, type,
          std::string(reinterpret_cast<const char*>(&value), byte_size(type))};
}

std::optional<int64_t> ForeignCall::integer(std::string_view name) const {
  const auto found = std::ranges::find(attributes, name, &ForeignAttribute::name);
  if (found == attributes.end() || found->kind != ForeignAttribute::Kind::scalar ||
      is_float(found->type)) {
    return std::nullopt;
  }
  const bool is_negative = is_signed(found->type) && (found->value.back() & 0x80) != 0;
  int64_t value = is_negative ? -1 : 0;
  std::memcpy(&value, found->value.data(), found->value.size());
  return value;
}

Attributes to_attributes(const ForeignCall& call) {
  std::vector<ForeignCall::Alias> aliases = call.aliases;
  std::ranges::sort(aliases, {}, &ForeignCall::Alias::result);
  CallEncoder out;
  out.add(call.has_side_effect);
  out.add(call.target);
  out.add(call.api_version);
  out.add(call.opaque);
  out.add(call.attributes);
  out.add(without_row_major(call.operand_layouts));
  out.add(without_row_major(call.result_layouts));
  out.add(aliases);
  out.add(call.frame.has_value());
  if (call.frame) {
    out.add(call.frame->operands);
    out.add(call.frame->results);
    out.add(call.frame->returns_tuple);
  }
  Attributes attributes;
  attributes.set(Attr::foreign, std::move(out.words));
  return attributes;
}

ForeignCall foreign_call_of(const Instruction& instruction) {
  CallDecoder in(instruction);
  ForeignCall call;
  call.has_side_effect = in.number() != 0;
  in.read(call.target);
  call.api_version = static_cast<int>(in.number());
  in.read(call.opaque);
  in.read(call.attributes);
  in.read(call.operand_layouts);
  in.read(call.result_layouts);
  in.read(call.aliases);
  if (in.number() != 0) {
    call.frame = ForeignCall::Frame();
    in.read(call.frame->operands);
    in.read(call.frame->results);
    call.frame->returns_tuple = in.number() != 0;
  }
  return call;
}

std::string foreign_target(const Instruction& call) {
  CallDecoder in(call);
  in.number();
  std::string target;
  in.read(target);
  return target;
}

bool is_foreign_effect(const Instruction& instruction) {
  return instruction.op == Op::foreign_call && CallDecoder(instruction).number() != 0;
}

}  // namespace hlod::hlo
