// Tells Python which shardings propagation gives some arrays of a module, without compiling it.
// sdk/python/hlod_jax/_partitioning.py is the other side.
#include "client/client.h"
#include "proto/signature.pb.h"
#include "sdk/c/settings.h"
#include "sdk/pjrt/executables/messages.h"

namespace hlod::pjrt {

/// Calls `found` with the serialized sharding of each of the module's sharding groups, or else
/// `failed` with the reason.
extern "C" [[gnu::visibility("default")]] void hlod_pjrt_find_shardings(
    const char* module, size_t bytes, int partitions,
    void (*found)(int64_t group, const char* sharding, size_t bytes),
    void (*failed)(const char* why)) try {
  client::CompileOptions options{.level = Level::eager,
                                 .replicas = partitions,
                                 .partitions = partitions,
                                 .open_results = {true},
                                 .with_signature = true};
  options.on_miss = v1::CompileRequest::REPORT;
  const auto signature = parse<v1::Signature>(
      client::Client(library_settings()).compile({module, bytes}, options).details.signature());
  for (const v1::Signature::Group& group : signature.groups()) {
    const std::string sharding = group.sharding().SerializeAsString();
    found(group.number(), sharding.data(), sharding.size());
  }
} catch (const std::exception& error) {
  failed(error.what());
}

}  // namespace hlod::pjrt
