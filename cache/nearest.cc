#include "cache/nearest.h"

#include <algorithm>
#include <cmath>

namespace hlod::why {
namespace {

/// A search ends after this many bytes of notes.
constexpr size_t kMostBytes = 64 << 20;

using Buckets = google::protobuf::RepeatedField<uint32_t>;

/// Returns the fraction of instructions that have no counterpart with the same op in the other
/// module.
double share_of_other_ops(const Buckets& a, const Buckets& b) {
  double apart = 0, total = 0;
  for (int i = 0; i < std::min(a.size(), b.size()); ++i) {
    apart += std::abs(static_cast<double>(a[i]) - b[i]);
    total += static_cast<double>(a[i]) + b[i];
  }
  return total == 0 ? 1 : apart / total;
}

/// Whether the buckets differ at all matters much more than how many of them do.
double distance(const Buckets& a, const Buckets& b) {
  int differing = 0;
  for (int i = 0; i < std::min(a.size(), b.size()); ++i) differing += a[i] != b[i];
  return differing == 0 ? 0 : 1 + 0.01 * differing;
}

/// Estimates the number of differences that a report would list.
double distance(const Sketch& a, const Sketch& b) {
  const int options = (a.level() != b.level()) + (a.target() != b.target()) +
                      (a.replicas() != b.replicas()) + (a.fixed() != b.fixed()) +
                      (a.compiler() != b.compiler());
  return options + distance(a.arguments(), b.arguments()) + distance(a.details(), b.details());
}

}  // namespace

Subject subject_from(cache::Shortcut shortcut) {
  Subject subject;
  subject.set_key(std::move(shortcut.key));
  subject.set_name(std::move(shortcut.name));
  subject.set_family(std::move(shortcut.family));
  subject.set_note(std::move(shortcut.note));
  return subject;
}

bool Ranking::wants(const cache::Shortcut& shortcut) const {
  return !shortcut.family.empty() && shortcut.key != subject_.key() &&
         !keys_.contains(shortcut.key) && bytes_read_ < kMostBytes;
}

void Ranking::add(cache::Shortcut shortcut) {
  bytes_read_ += shortcut.note.size();
  const std::optional<Note> note = read_note(shortcut.note);
  if (!note) return;
  const double other_ops = share_of_other_ops(sketch_.ops(), note->sketch().ops());
  constexpr double kUnrelated = 0.75;
  if (other_ops > kUnrelated) return;
  keys_.insert(shortcut.key);
  const double apart = distance(sketch_, note->sketch()) + 100 * other_ops +
                       (shortcut.family != subject_.family()) +
                       0.5 * (shortcut.name != subject_.name());
  candidates_.emplace_back(apart, subject_from(std::move(shortcut)));
}

std::vector<Subject> Ranking::nearest(size_t count) && {
  std::ranges::stable_sort(candidates_, {}, &std::pair<double, Subject>::first);
  std::vector<Subject> subjects;
  for (auto& [apart, subject] : candidates_) {
    if (subjects.size() < count) subjects.push_back(std::move(subject));
  }
  return subjects;
}

}  // namespace hlod::why
