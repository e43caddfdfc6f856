#include "sdk/pjrt/table.h"

#include <algorithm>
#include <array>

#include "proto/stablehlo_versions.h"

namespace hlod::pjrt {
namespace {

abi::Option version_attribute(std::string_view name, const std::array<int64_t, 3>& version) {
  abi::Option attribute{{sizeof attribute}, name, abi::Option::integers};
  attribute.numbers = version.data();
  attribute.length = version.size();
  return attribute;
}

void serve_plugin(Table& table) {
  // A framework writes its bytecode in the older of its own version and the plugin's current one.
  static const std::array attributes = {
      version_attribute("stablehlo_current_version", kNewestStableHlo),
      version_attribute("stablehlo_minimum_version", kOldestStableHlo)};
  table.serve<abi::PluginAttributes>([](abi::PluginAttributes& call) { call.answer = attributes; });
  table.ignore<abi::Initialize>();
}

}  // namespace

Table::Table() : abi::Table{} {
  size = sizeof(abi::Table);
  version.size = sizeof version + sizeof major + sizeof minor;
  major = abi::kMajorVersion;
  minor = abi::kMinorVersion;
  std::ranges::fill(slots, [](void*) {
    return new Status(abi::Code::unimplemented, "hlod: the PJRT plugin does not offer this");
  });
  for (const auto serve :
       {serve_plugin, serve_statuses, serve_events, serve_clients, serve_devices, serve_topologies,
        serve_buffers, serve_transfers, serve_compiling, serve_executables, serve_running,
        serve_layouts, serve_ffi, serve_reports, serve_profiler}) {
    serve(*this);
  }
}

extern "C" [[gnu::visibility("default")]] const abi::Table*
GetPjrtApi() {  // NOLINT(readability-identifier-naming): frameworks look for this name.
  static const Table table;
  return &table;
}

}  // namespace hlod::pjrt
