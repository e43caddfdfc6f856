#include "sdk/pjrt/hooks.h"

#include <atomic>

#include "runtime/kernels/replicas/host.h"
#include "support/error.h"

namespace hlod::pjrt {
namespace {

// A hook returns whether it succeeded, having given its answer or complaint to hlod_pjrt_reply.
using Convert = bool (*)(std::string* reply, const char* bytes, size_t size);
using CallBack = bool (*)(std::string* reply, int64_t callback, int replica, void* const* buffers);

std::atomic<Convert> print_hook, convert_hook, constant_hook;
std::atomic<CallBack> callback_hook;
std::atomic<const char*> converter = "";
/// Only Python's main thread takes tickets, for one compile after another. So every compile up to
/// this one has either ended or been abandoned.
std::atomic<int64_t> last_abandoned = 0;

std::string ask(Convert hook, std::string_view bytes) {
  if (!hook) refuse("the plugin reads StableHLO only under JAX; make this framework send HLO");
  std::string reply;
  if (!hook(&reply, bytes.data(), bytes.size())) {
    refuse("jaxlib could not convert the program to HLO:\n{}", reply);
  }
  return reply;
}

void call_back(int64_t callback, int replica, void* const* buffers) {
  std::string complaint;
  if (!callback_hook.load()(&complaint, callback, replica, buffers)) {
    refuse("a callback failed:\n{}", complaint);
  }
}

}  // namespace

/// The caller keeps all of these alive, `version` too.
extern "C" [[gnu::visibility("default")]] void hlod_pjrt_set_hooks(const char* version,
                                                                   Convert print, Convert convert,
                                                                   Convert constant,
                                                                   CallBack callback) {
  converter = version;
  print_hook = print;
  convert_hook = convert;
  constant_hook = constant;
  callback_hook = callback;
  set_host_function(call_back);
}

extern "C" [[gnu::visibility("default")]] void hlod_pjrt_reply(std::string* reply,
                                                               const char* bytes, size_t size) {
  reply->assign(bytes, size);
}

extern "C" [[gnu::visibility("default")]] void hlod_pjrt_abandon(int64_t ticket) {
  last_abandoned = ticket;
}

std::string print_stablehlo(std::string_view bytes) { return ask(print_hook, bytes); }
std::string convert_stablehlo(std::string_view bytes) { return ask(convert_hook, bytes); }
std::string fetch_constant(std::string_view digest) { return ask(constant_hook, digest); }
std::string_view converter_version() { return converter.load(); }
bool is_abandoned(int64_t ticket) { return ticket > 0 && ticket <= last_abandoned; }

}  // namespace hlod::pjrt
