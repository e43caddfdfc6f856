#include "compiler/read/hlo_proto/outlines.h"

#include "compiler/read/hlo_proto/wire.h"
#include "proto/hlo.pb.h"

namespace hlod::hlo {
namespace {

using wire::bytes_tag;
using wire::number_tag;

void read_fields(std::string_view message, const auto& visit) {
  if (!wire::for_each_field(message, visit)) refuse_damaged();
}

void read_numbers(const wire::Field& field, Ints& numbers) {
  if (!wire::append_numbers(field, numbers)) refuse_damaged();
}

/// Reads a message that has two fields of type int32.
template <class Pair>
Pair read_pair(std::string_view message, int first, int second) {
  int32_t a = 0, b = 0;
  read_fields(message, [&](const wire::Field& field) {
    if (field.tag == number_tag(first)) a = static_cast<int32_t>(field.number);
    if (field.tag == number_tag(second)) b = static_cast<int32_t>(field.number);
  });
  return {a, b};
}

void read_frames(std::string_view message, StackFrames& frames) {
  using Schema = hlo_proto::StackFrames;
  read_fields(message, [&](const wire::Field& field) {
    switch (field.tag) {
      case bytes_tag(Schema::kFilesFieldNumber): frames.files.emplace_back(field.bytes); break;
      case bytes_tag(Schema::kFunctionsFieldNumber): frames.functions.push_back(field.bytes); break;
      case bytes_tag(Schema::kLocationsFieldNumber):
        frames.locations.push_back(read_pair<StackFrames::Location>(
            field.bytes, Schema::Location::kFileIdFieldNumber, Schema::Location::kLineFieldNumber));
        break;
      case bytes_tag(Schema::kFramesFieldNumber):
        frames.frames.push_back(read_pair<StackFrames::Frame>(field.bytes,
                                                              Schema::Frame::kLocationIdFieldNumber,
                                                              Schema::Frame::kCallerIdFieldNumber));
        break;
      default: break;
    }
  });
}

void read_metadata(std::string_view message, InstructionOutline& in) {
  using Schema = hlo_proto::Metadata;
  read_fields(message, [&](const wire::Field& field) {
    const auto number = static_cast<int32_t>(field.number);
    if (field.tag == bytes_tag(Schema::kOpNameFieldNumber)) in.op_name = field.bytes;
    if (field.tag == bytes_tag(Schema::kSourceFileFieldNumber)) in.source_file = field.bytes;
    if (field.tag == number_tag(Schema::kSourceLineFieldNumber)) in.source_line = number;
    if (field.tag == number_tag(Schema::kFrameIdFieldNumber)) in.frame_id = number;
  });
}

}  // namespace

void refuse_damaged() {
  refuse(
      "this is neither HLO text nor a whole HloModuleProto. If it was a proto, it is cut off or "
      "damaged: write it again, in binary mode");
}

void InstructionOutline::read(std::string_view message) {
  using Schema = hlo_proto::Instruction;
  constexpr size_t kLargestForm = 1024;
  name = op_name = source_file = {};
  id = source_line = frame_id = 0;
  operand_ids.clear();
  callee_ids.clear();
  form.clear();
  size_t form_size = 0;
  read_fields(message, [&](const wire::Field& field) {
    switch (field.tag) {
      case bytes_tag(Schema::kNameFieldNumber): name = field.bytes; break;
      case number_tag(Schema::kIdFieldNumber): id = field.number; break;
      case bytes_tag(Schema::kMetadataFieldNumber): read_metadata(field.bytes, *this); break;
      case number_tag(Schema::kOperandIdsFieldNumber):
      case bytes_tag(Schema::kOperandIdsFieldNumber): read_numbers(field, operand_ids); break;
      case number_tag(Schema::kCalleeIdsFieldNumber):
      case bytes_tag(Schema::kCalleeIdsFieldNumber): read_numbers(field, callee_ids); break;
      default:
        form_size += field.whole.size();
        if (form_size <= kLargestForm) form += field.whole;
    }
  });
  if (form_size > kLargestForm) form.clear();
}

ComputationOutline::ComputationOutline(std::string_view message) {
  using Schema = hlo_proto::Computation;
  read_fields(message, [&](const wire::Field& field) {
    switch (field.tag) {
      case bytes_tag(Schema::kNameFieldNumber): name = field.bytes; break;
      case number_tag(Schema::kIdFieldNumber): id = field.number; break;
      case number_tag(Schema::kRootIdFieldNumber): root_id = field.number; break;
      case bytes_tag(Schema::kInstructionsFieldNumber): instructions.push_back(field.bytes); break;
      default: break;
    }
  });
}

ModuleOutline::ModuleOutline(std::string_view message) {
  using Schema = hlo_proto::Module;
  read_fields(message, [&](const wire::Field& field) {
    switch (field.tag) {
      case bytes_tag(Schema::kNameFieldNumber): name = field.bytes; break;
      case bytes_tag(Schema::kEntryNameFieldNumber): entry_name = field.bytes; break;
      case number_tag(Schema::kEntryIdFieldNumber): entry_id = field.number; break;
      case bytes_tag(Schema::kComputationsFieldNumber):
        computations.emplace_back(field.bytes);
        break;
      case bytes_tag(Schema::kStackFramesFieldNumber): read_frames(field.bytes, frames); break;
      case bytes_tag(Schema::kAliasesFieldNumber): aliases = field.bytes; break;
      case bytes_tag(Schema::kPayloadsFieldNumber): payloads.push_back(field.bytes); break;
      case bytes_tag(Schema::kDonorsFieldNumber): donors = field.bytes; break;
      case bytes_tag(Schema::kFrontendAttributesFieldNumber):
        frontend_attributes = field.bytes;
        break;
      case bytes_tag(Schema::kGridFieldNumber):
        grid = read_pair<Grid>(field.bytes, hlo_proto::Grid::kReplicasFieldNumber,
                               hlo_proto::Grid::kPartitionsFieldNumber);
        break;
      default: break;
    }
  });
}

}  // namespace hlod::hlo
