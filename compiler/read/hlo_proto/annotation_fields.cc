#include "compiler/read/hlo_proto/annotation_fields.h"

#include "compiler/read/hlo_proto/outlines.h"
#include "proto/hlo.pb.h"

namespace hlod::hlo {
namespace {

template <class Message>
Message parse_annotation(std::string_view bytes) {
  Message message;
  if (!message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) refuse_damaged();
  return message;
}

Ints ints_of(const google::protobuf::RepeatedField<int64_t>& field) {
  return {field.begin(), field.end()};
}

Sharding::Kind sharding_kind(int number) {
  switch (number) {
    case hlo_proto::Sharding::REPLICATED: return Sharding::Kind::replicated;
    case hlo_proto::Sharding::ONE_DEVICE: return Sharding::Kind::one_device;
    case hlo_proto::Sharding::MANUAL: return Sharding::Kind::manual;
    case hlo_proto::Sharding::UNKNOWN: return Sharding::Kind::unknown;
    case hlo_proto::Sharding::UNREDUCED: return Sharding::Kind::unreduced;
    default: refuse("it is of the unknown kind {}", number);
  }
}

Sharding convert_sharding(const hlo_proto::Sharding& message) {
  if (!message.named().empty()) refuse("it is given by the names of a mesh's axes");
  if (message.kind() != hlo_proto::Sharding::TILED) {
    return {.kind = sharding_kind(message.kind()),
            .device = message.devices().empty() ? 0 : message.devices(0)};
  }
  std::vector<Sharding::Kind> subgroups;
  for (const int kind : message.extra_dims()) subgroups.push_back(sharding_kind(kind));
  if (message.last_dim_replicates()) subgroups.push_back(Sharding::Kind::replicated);
  Ints devices = message.devices().empty()
                     ? transposed_iota(ints_of(message.iota_dims()), ints_of(message.iota_order()))
                     : ints_of(message.devices());
  return Sharding::from_tiles(ints_of(message.tiles()), std::move(devices), subgroups);
}

}  // namespace

Shardings read_shardings(std::string_view message) {
  const auto sharding = parse_annotation<hlo_proto::Sharding>(message);
  if (sharding.kind() != hlo_proto::Sharding::TUPLE) return {convert_sharding(sharding)};
  Shardings members;
  for (const auto& member : sharding.members()) members.push_back(convert_sharding(member));
  return members;
}

FrontendAttributes read_frontend_attributes(std::string_view message) {
  FrontendAttributes attributes;
  const auto parsed = parse_annotation<hlo_proto::FrontendAttributes>(message);
  for (const auto& entry : parsed.entries()) attributes[entry.name()] = entry.value();
  return attributes;
}

std::vector<Donation> read_donations(std::string_view aliases, std::string_view donors) {
  std::vector<Donation> donations;
  const auto add = [&](const auto& list) {
    for (const auto& entry : list.entries()) {
      donations.push_back({entry.parameter(), ints_of(entry.path())});
    }
  };
  add(parse_annotation<hlo_proto::Aliases>(aliases));
  add(parse_annotation<hlo_proto::Donors>(donors));
  return donations;
}

}  // namespace hlod::hlo
