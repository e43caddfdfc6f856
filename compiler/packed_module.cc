#include "compiler/packed_module.h"

#include <set>
#include <utility>

namespace hlod::compiler {
namespace {

/// Views of the plan's constants section, one for each constant.
std::set<std::string_view> constants_of(const plan::Plan& plan) {
  std::set<std::string_view> constants;
  for (const plan::Buffer& buffer : plan.buffers) {
    if (buffer.space != proto::Place::CONSTANT) continue;
    constants.insert(std::string_view(plan.constants).substr(buffer.at, buffer.bytes));
  }
  return constants;
}

/// Fills the gaps whose elements the plan lacks, and lists the rest in `gaps`.
std::string fill_from_literals(hlo::GappedProto proto, const plan::Plan& plan,
                               std::vector<ModuleGap>& gaps) {
  const std::set<std::string_view> constants = constants_of(plan);
  std::string bytes;
  bytes.reserve(proto.size());
  size_t copied = 0;
  for (const auto& [position, elements, packing] : proto.gaps) {
    bytes.append(proto.bytes, copied, position - copied);
    copied = position;
    if (const auto found = constants.find(elements); found != constants.end()) {
      const auto offset = static_cast<uint64_t>(found->data() - plan.constants.data());
      gaps.push_back({bytes.size(), offset, found->size(), packing});
    } else {
      append_packed(elements, packing, bytes);
    }
  }
  bytes.append(proto.bytes, copied);
  return bytes;
}

}  // namespace

PackedModule::PackedModule(const hlo::Module& module) : proto_(hlo::write_gapped_proto(module)) {
  if (proto_.gaps.empty()) section_ = compress_module(std::exchange(proto_, {}).bytes);
}

void PackedModule::add_to(HloxSections& sections, const plan::Plan& plan) {
  std::vector<ModuleGap> gaps;
  if (!proto_.gaps.empty()) {
    const std::string bytes = fill_from_literals(std::exchange(proto_, {}), plan, gaps);
    section_ = gaps.empty() ? compress_module(bytes) : compress_gapped_module(bytes, gaps);
  }
  (gaps.empty() ? sections.module : sections.gapped_module) = section_;
}

}  // namespace hlod::compiler
