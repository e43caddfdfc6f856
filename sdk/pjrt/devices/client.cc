#include "sdk/pjrt/devices/client.h"

#include <numeric>

#include "sdk/pjrt/table.h"

namespace hlod::pjrt {
namespace {

ClientOptions read_options(std::span<const abi::Option> given) {
  ClientOptions options;
  for (const abi::Option& option : given) {
    std::string& value = options[std::string(option.name.view())];
    if (option.kind == abi::Option::text) value.assign(option.characters, option.length);
    if (option.kind == abi::Option::integer) value = std::to_string(option.number);
    if (option.kind == abi::Option::flag) value = option.is_set ? "1" : "0";
  }
  return options;
}

constexpr abi::MakeStatus kMakeStatus = [](abi::Code code, const char* message, size_t size) {
  return new Status(code, {message, size});
};

void check_store(Status* outcome) {
  if (const std::unique_ptr<Status> failure{outcome}) {
    fail(Fault::environment, "the job's key-value store failed: {}", failure->message);
  }
}

KeyValueStore store_of(const abi::ClientCreate& call) {
  if (!call.get || !call.put) return {};
  const auto get = [get = call.get, store = call.get_store](std::string_view key,
                                                            std::chrono::milliseconds timeout) {
    abi::StoreGet question{
        {sizeof question}, key, static_cast<int>(timeout.count()), &kMakeStatus, store};
    check_store(get(&question));
    std::string value(question.value.view());
    question.release(question.value.data);
    return value;
  };
  const auto put = [put = call.put, store = call.put_store](std::string_view key,
                                                            std::string_view value) {
    abi::StorePut entry{{sizeof entry}, key, value, &kMakeStatus, store};
    check_store(put(&entry));
  };
  return {get, put};
}

void assign_by_default(abi::ClientDefaultAssignment& call) {
  const auto count = static_cast<size_t>(call.replicas) * call.partitions;
  if (count > call.subject->devices.size() || count > call.room) {
    refuse("the program needs {} devices, but there are {}; HLOD_DEVICES sets their number", count,
           call.subject->devices.size());
  }
  std::iota(call.devices, call.devices + count, 0);
}

}  // namespace

Client::Client(const ClientOptions& options, const KeyValueStore& store) : world(options, store) {
  if (const auto given = options.find("platform_name"); given != options.end()) {
    platform = given->second;
  }
  if (const auto given = options.find("asynchronous"); given != options.end()) {
    is_asynchronous = given->second != "0";
  }
  if (const auto given = options.find("show_programs"); given != options.end()) {
    shows_programs = given->second != "0";
  }
  for (int process = 0; process < world.processes(); ++process) {
    for (int i = 0; i < world.local_devices(); ++i) {
      Device& added = owned_devices.emplace_back(static_cast<int>(devices.size()), process,
                                                 process == world.process() ? i : -1);
      devices.push_back(&added);
      if (!added.is_local()) continue;
      local_devices.push_back(&added);
      memories.insert(memories.end(), added.memories.begin(), added.memories.end());
    }
  }
}

Client::~Client() { await_tasks(); }

Device& Client::device(int64_t id) {
  if (id < 0 || id >= std::ssize(devices)) {
    refuse("there is no device {} among the {}; HLOD_DEVICES sets their number", id,
           devices.size());
  }
  return *devices[id];
}

void serve_clients(Table& table) {
  table.serve<abi::ClientCreate>([](auto& call) {
    call.answer = new Client(read_options(call.options.span()), store_of(call));
  });
  table.serve<abi::ClientDestroy>([](auto& call) { delete call.subject; });
  table.answer<abi::ClientName>([](Client& client) { return std::string_view(client.platform); });
  table.answer<abi::ClientVersion>([](Client& client) { return std::string_view(client.version); });
  table.answer<abi::ClientProcess>([](Client& client) { return client.world.process(); });
  table.answer<abi::ClientDevices>([](Client& client) { return std::span(client.devices); });
  table.answer<abi::ClientLocalDevices>(
      [](Client& client) { return std::span(client.local_devices); });
  table.answer<abi::ClientMemories>([](Client& client) { return std::span(client.memories); });
  table.serve<abi::ClientFindDevice>(
      [](auto& call) { call.answer = &call.subject->device(call.question); });
  table.serve<abi::ClientFindLocalDevice>(
      [](auto& call) { call.answer = call.subject->local_devices.at(call.question); });
  table.serve<abi::ClientDefaultAssignment>([](auto& call) { assign_by_default(call); });
  table.ignore<abi::ClientProcessNews>();
}

}  // namespace hlod::pjrt
