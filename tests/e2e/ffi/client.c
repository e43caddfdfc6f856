// Runs a module through the C API, with a handler that counts in the caller's user data.
//
//   client MODULE_TEXT
#include <stdio.h>
#include <string.h>

#include "hlod.h"

// These are in handlers.cc.
bool register_through(const void* api);
int64_t* counter_id(void);
void* CountForCaller(void* frame);

static bool succeeds(hlod_error* error) {
  if (!error) return true;
  printf("%d %s\n", hlod_error_ffi_code(error), hlod_error_message(error));
  hlod_error_free(error);
  return false;
}

static void resolve(const char* name) {
  const hlod_ffi_target target = {.size = sizeof target, .execute = CountForCaller};
  printf("resolving %s\n", name);
  succeeds(hlod_register_ffi_target(name, &target));
}

int main(int argc, char** argv) {
  if (argc != 2 || !register_through(hlod_ffi_api())) return 1;
  hlod_executable* executable;
  if (!succeeds(hlod_compile(argv[1], strlen(argv[1]), NULL, &executable))) {
    hlod_set_ffi_resolver(resolve);
    if (!succeeds(hlod_compile(argv[1], strlen(argv[1]), NULL, &executable))) return 1;
  }

  int32_t counter = 41;
  const hlod_user_datum data[] = {{*counter_id() + 1, NULL}, {*counter_id(), &counter}};
  for (size_t count = 1; count <= 2; ++count) {
    const hlod_run_options options = {
        .size = sizeof options, .user_data = data, .user_data_count = count};
    hlod_result result;
    if (!succeeds(hlod_run(executable, NULL, 0, &result, 1, &options))) continue;
    printf("%d then %d\n", *(const int32_t*)result.data, counter);
    hlod_memory_free(result.memory);
  }
  hlod_executable_free(executable);
}
