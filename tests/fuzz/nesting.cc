#include "tests/fuzz/nesting.h"

namespace hlod::fuzz {

Nesting::Nesting(Random& rng, int count, int first) {
  if (count == 1 && !rng.one_in(6)) {
    leaf_ = first;
    return;
  }
  for (const int end = first + count; first < end;) {
    const int taken = rng.one_in(5) ? static_cast<int>(rng.between(0, end - first)) : 1;
    members_.emplace_back(rng, taken, first);
    first += taken;
  }
}

std::string Nesting::type(const Values& values) const {
  if (leaf_) return to_string(values[*leaf_]);
  std::string text;
  for (const Nesting& member : members_) text += (text.empty() ? "" : ", ") + member.type(values);
  return "(" + text + ")";
}

int Nesting::pack(Scope& s, const Values& values) const {
  if (leaf_) return values[*leaf_].id;
  std::vector<int> operands;
  for (const Nesting& member : members_) operands.push_back(member.pack(s, values));
  return s.add({type(values), "tuple", operands});
}

void Nesting::unpack(Scope& s, int whole, Values& values) const {
  if (leaf_) values[*leaf_].id = whole;
  for (int index = 0; const Nesting& member : members_) {
    const std::string which = fmt::format("index={}", index++);
    member.unpack(s, s.add({member.type(values), "get-tuple-element", {whole}, which}), values);
  }
}

}  // namespace hlod::fuzz
