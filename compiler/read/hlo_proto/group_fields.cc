#include "compiler/read/hlo_proto/fields.h"

namespace hlod::hlo {
namespace {

namespace pb = hlo_proto;

template <class List>
Ints to_ints(const List& list) {
  return {list.begin(), list.end()};
}

Groups from_lists(const google::protobuf::RepeatedPtrField<pb::Group>& lists) {
  Groups groups;
  for (const pb::Group& group : lists) groups.push_back(to_ints(group.members()));
  return groups;
}

Groups from_iota(const pb::IotaGroups& iota) {
  return equal_groups(iota.count(), iota.size(),
                      transposed_iota(to_ints(iota.dims()), to_ints(iota.order())));
}

Groups from_mesh(const pb::MeshGroups& message) {
  MeshGroups mesh{.devices = to_ints(message.mesh().devices())};
  for (const auto& axis : message.mesh().axes()) mesh.axes.push_back(axis.size());
  if (const auto& iota = message.mesh().iota(); !iota.dims().empty()) {
    mesh.devices = transposed_iota(to_ints(iota.dims()), to_ints(iota.order()));
  }
  for (const auto& span : message.spans()) {
    mesh.spans.push_back({span.axis()});
    if (span.part().size() != 0) {
      mesh.spans.back() = {span.axis(), span.part().before(), span.part().size()};
    }
  }
  return mesh.groups();
}

}  // namespace

Groups read_groups(const pb::Instruction& message) {
  if (!message.mesh_groups().mesh().axes().empty()) return from_mesh(message.mesh_groups());
  if (message.iota_groups().count() != 0) return from_iota(message.iota_groups());
  const pb::GroupList& list = message.group_list();
  if (list.iota().count() != 0) return from_iota(list.iota());
  return from_lists(list.groups().empty() ? message.groups() : list.groups());
}

void write_groups(const Groups& groups, pb::Instruction& message) {
  for (const Ints& group : groups) {
    message.mutable_group_list()->add_groups()->mutable_members()->Add(group.begin(), group.end());
  }
}

}  // namespace hlod::hlo
