// hlod's C API: compile an HLO or StableHLO module through the daemon, and run it in this process.
// Link with -lhlod.
//
// Every function may be called from any thread, and on both sides of a fork. One that can fail
// returns null when it succeeds, and otherwise an error that the caller frees; it then has
// changed none of its out-parameters.
#ifndef HLOD_H_
#define HLOD_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/// The library's release, such as "0.1.0".
const char* hlod_version(void);

// Errors

/// Whose fault a failure is. Later releases may add values.
typedef int32_t hlod_fault;
enum {
  HLOD_REFUSED = 1,      ///< The module or an input is wrong. Trying again cannot help.
  HLOD_USAGE = 2,        ///< The call itself is wrong: an unknown level, a null pointer.
  HLOD_ENVIRONMENT = 3,  ///< The daemon, the disk or the machine failed.
  HLOD_CANCELLED = 4,    ///< The deadline passed, or the compile was cancelled or interrupted.
  HLOD_INTERNAL = 5,     ///< A bug in hlod.
};

typedef struct hlod_error hlod_error;

hlod_fault hlod_error_fault(const hlod_error* error);
/// The message is valid until the error is freed.
const char* hlod_error_message(const hlod_error* error);
/// Returns the XLA_FFI_Error_Code with which an FFI handler failed, or 5 (not found) if a call has
/// no handler. It is 0 for any other failure.
int32_t hlod_error_ffi_code(const hlod_error* error);
/// Accepts null.
void hlod_error_free(hlod_error* error);

// Types

/// Numbered as XLA's PrimitiveType. A pred is a byte that is 0 or 1. A value of fewer than 8 bits
/// takes the low bits of a byte.
typedef int32_t hlod_element;
// clang-format off
enum {
  HLOD_PRED = 1,
  HLOD_S1 = 30, HLOD_S2 = 26, HLOD_S4 = 21, HLOD_S8 = 2, HLOD_S16 = 3, HLOD_S32 = 4, HLOD_S64 = 5,
  HLOD_U1 = 31, HLOD_U2 = 27, HLOD_U4 = 22, HLOD_U8 = 6, HLOD_U16 = 7, HLOD_U32 = 8, HLOD_U64 = 9,
  HLOD_F4E2M1FN = 32, HLOD_F6E2M3FN = 36, HLOD_F6E3M2FN = 35,
  HLOD_F8E3M4 = 29, HLOD_F8E4M3 = 28, HLOD_F8E4M3FN = 20, HLOD_F8E4M3FNUZ = 25,
  HLOD_F8E4M3B11FNUZ = 23, HLOD_F8E5M2 = 19, HLOD_F8E5M2FNUZ = 24,
  HLOD_F8E5M3FNU = 37, HLOD_F8E8M0FNU = 33,
  HLOD_F16 = 10, HLOD_BF16 = 16, HLOD_F32 = 11, HLOD_F64 = 12,
  HLOD_C64 = 15, HLOD_C128 = 18,
};
// clang-format on

/// Returns the name in HLO ("bf16"), or null for an unknown number.
const char* hlod_element_name(hlod_element element);
/// Returns the name in NumPy or ml_dtypes ("bfloat16"), or null for an unknown number.
const char* hlod_element_numpy_name(hlod_element element);
/// Returns the bytes that one element takes, or 0 for an unknown number.
size_t hlod_element_size(hlod_element element);

/// The type of a dense, row-major array. Layouts in a module change nothing for its caller.
typedef struct hlod_array_type {
  hlod_element element;
  int32_t rank;
  const int64_t* dims;
} hlod_array_type;

// Executables

typedef struct hlod_executable hlod_executable;

/// The state of a compile that is under way. Later releases add fields only at the end.
typedef struct hlod_progress {
  const char* phase;  ///< "waiting" for a daemon to take it, "queued", "read", and so on.
  double fraction;    ///< The estimated part that is done, or 0 while that is unknown.
  double elapsed_seconds;
  uint64_t job;  ///< Its number in `hloc jobs`, or 0 while it is waiting.
} hlod_progress;

/// Set `size`. Any other field that is left zero takes its default:
///   hlod_compile_options options = {.size = sizeof options, .level = "eager"};
/// Later releases add fields only at the end, so programs need not be rebuilt.
typedef struct hlod_compile_options {
  size_t size;
  const char* level;        ///< "eager" (also "0"), "1", "2" (default), "3", "auto" or "tiered".
  const char* target;       ///< "cpu" by default.
  int32_t replicas;         ///< From 1, the default, to 256.
  int32_t no_cache;         ///< Unless zero, no stored result is used.
  double deadline_seconds;  ///< It limits the whole call, retries included.

  const char* label;  ///< What `hloc jobs` and the progress display call it.
  /// Unless zero, progress is shown on standard error as hloc shows it.
  int64_t show_progress;
  /// Above zero, a miss is refused and not compiled. Below zero, HLOD_STRICT is ignored.
  int32_t strict;

  /// How often to try after transient failures. A full queue uses up no try, unless this is 1.
  int32_t tries;
  /// Each pause between tries is twice the last, less a random part of up to half.
  double first_pause_seconds;
  double longest_pause_seconds;

  /// These are called on the calling thread, with `context`. Their arguments are valid only until
  /// they return. A compile that is answered within 50 ms calls neither of the first two.
  void* context;
  /// Called a few times a second.
  void (*on_progress)(const hlod_progress* progress, void* context);
  /// Polled about 20 times a second. True ends the call with HLOD_CANCELLED, and frees the worker.
  bool (*interrupted)(void* context);
  /// Takes the warnings that would go to standard error.
  void (*on_warning)(const char* message, void* context);

  /// The positions of the arguments that hlod_bind will take, in rising order.
  const int32_t* fixed;
  size_t fixed_count;
} hlod_compile_options;

/// Compiles a module: HLO as a serialized HloModuleProto or as text, or StableHLO as bytecode or as
/// text. `options` may be null. HLOD_ENDPOINT and HLOD_CACHE_DIR choose the daemon, which is
/// started if none answers.
hlod_error* hlod_compile(const void* module, size_t bytes, const hlod_compile_options* options,
                         hlod_executable** executable);

/// At the level "tiered" an executable starts at level 2 if the cache has that, and otherwise at
/// eager. Once it has run enough, level 2 is compiled in the background, and later runs use that.
/// This function compiles level 2 at once, and waits. It does nothing at other levels. From
/// `options`, which may be null, it uses only the deadline and the fields for progress and
/// interruption.
hlod_error* hlod_promote(const hlod_executable* executable, const hlod_compile_options* options);

/// Writes a .hlox file. Whatever happens, `path` holds either its old contents or all of the new.
hlod_error* hlod_save(const hlod_executable* executable, const char* path);

/// Loads a .hlox file, which is code: load only what you trust. It needs no daemon, unless the file
/// was compiled for another release's runtime and has to be compiled again.
///
/// If the file is a model, which names its weights, they are bound from the checkpoint beside it:
/// "a.safetensors" for "a.hlox". The executable then takes only the other arguments. The checkpoint
/// is mapped into memory, and must not be written to until the executable is freed.
hlod_error* hlod_load(const char* path, hlod_executable** executable);

/// As hlod_load, with the path of another safetensors file as `weights`, unless that is null.
hlod_error* hlod_load_model(const char* path, const char* weights, hlod_executable** executable);

/// As hlod_save, but writes a model. `manifest` is JSON that names each fixed argument, as in
///   {"version": 1, "weights": [["embed.weight", "head.weight"], ["head.bias"]]}
/// where the first weight may be under either name. Unless `bytes` is zero, `tensors` holds a
/// safetensors file of weights that go into the model's own file, and come from no checkpoint.
hlod_error* hlod_save_model(const hlod_executable* executable, const char* path,
                            const char* manifest, const void* tensors, size_t bytes);

/// Accepts null. The results of the executable's runs stay valid.
void hlod_executable_free(hlod_executable* executable);

/// What is known of an executable. Later releases add fields only at the end.
typedef struct hlod_description {
  const char* key;     ///< Its name in the cache.
  const char* cache;   ///< "miss", "hit", "remote" or "joined". Null if it was loaded.
  const char* level;   ///< Resolved: "0" is "eager".
  const char* target;  ///< Resolved, such as "cpu:avx2".
  int32_t replicas;
  int64_t scratch_bytes;  ///< What a run needs besides its arguments and results.
  // Tuples are flattened depth first, and tokens are left out.
  const hlod_array_type* parameters;
  size_t parameter_count;
  const hlod_array_type* results;
  size_t result_count;
  const int32_t* fixed;  ///< The positions in `parameters` of those that hlod_bind takes.
  size_t fixed_count;
  int64_t prepared_bytes;  ///< What hlod_bind makes from them, and keeps.
} hlod_description;

/// The result is valid until the executable is freed. Call again to see whether a tiered executable
/// has reached level 2.
const hlod_description* hlod_describe(const hlod_executable* executable);

// Running

typedef struct hlod_argument {
  hlod_array_type type;
  /// Aligned to an element, or to one part of a complex one. hlod_run_into and hlod_bind take any
  /// address in the host's memory.
  const void* data;
  /// Lets the run overwrite `data` and leave a result of the same type in it. A run that
  /// fails before it starts, for a refused argument or for lack of memory, overwrites nothing.
  bool donated;
} hlod_argument;

typedef struct hlod_memory hlod_memory;

typedef struct hlod_result {
  void* data;
  size_t bytes;
  hlod_memory* memory;  ///< Owns `data`, for the caller to free. Null if there is a donor.
  int32_t donor;        ///< The donated argument that holds `data`, or -1.
} hlod_result;

/// An object of the caller's, which an FFI handler asks for by the number of its type.
typedef struct hlod_user_datum {
  int64_t type;
  void* data;
} hlod_user_datum;

/// Lends a run threads of the caller's. It must call `work(task, 0)` on the calling thread and, at
/// the same time, `work(task, i)` on a thread of its own for as many i from 1 to `count` - 1 as it
/// can. It returns when they all have.
typedef void hlod_lender(void (*work)(void* task, int32_t thread), void* task, int32_t count);

/// As with hlod_compile_options, set `size` and leave zero what should take its default.
typedef struct hlod_run_options {
  size_t size;
  /// Seeds the stateful rng op. If it and `has_seed` are both zero, every run draws
  /// new numbers.
  uint64_t seed;
  /// Unless zero, the arguments are in the GPU's memory, at multiples of 16 bytes, and the results
  /// stay there. The run may then return while it is only queued.
  int64_t on_gpu;
  int64_t has_seed;  ///< Unless zero, `seed` counts even if it is zero.
  const hlod_user_datum* user_data;
  size_t user_data_count;
  /// How many threads share the work, the caller included. By default there is one for each
  /// processor. HLOD_THREADS is an upper limit. The number changes no result, apart from LAPACK's.
  int64_t threads;
  /// Unless null, its threads take the place of the library's, so that two pools do not compete for
  /// the processors. It is not called for a run that is too short to share, nor for several
  /// replicas.
  hlod_lender* lend_threads;
} hlod_run_options;

/// Runs an executable of one replica to the end, on this thread and the library's thread pool.
/// `result_count` must equal the description's. `options` may be null.
hlod_error* hlod_run(const hlod_executable* executable, const hlod_argument* arguments,
                     size_t argument_count, hlod_result* results, size_t result_count,
                     const hlod_run_options* options);

/// As hlod_run, but writes each result to an address of the caller's in the host's memory. The
/// destinations may overlap the arguments and each other in any way: the outcome is as if all the
/// results were computed first, and then copied in order. One that is exactly an argument is
/// updated in place if the executable can do that, so a run that fails once it has started may
/// leave anything in the destinations. `donated` is ignored.
hlod_error* hlod_run_into(const hlod_executable* executable, const hlod_argument* arguments,
                          size_t argument_count, void* const* destinations, size_t result_count,
                          const hlod_run_options* options);

/// Runs all the replicas at once. If one fails, all stop. The counts are for one replica, and the
/// arrays hold replica 0's entries, then replica 1's, and so on. A donor counts from its replica's
/// first argument.
hlod_error* hlod_run_replicas(const hlod_executable* executable, size_t replica_count,
                              const hlod_argument* arguments, size_t argument_count,
                              hlod_result* results, size_t result_count,
                              const hlod_run_options* options);

/// Makes an executable that takes only the arguments that are not fixed. It is given the fixed ones
/// here, in order and once for all the replicas, and does at once the work that depends on them
/// alone. It goes on reading them, so they must stay as they are until it is freed; the two
/// executables may be freed in either order. From `options`, which may be null, it uses `on_gpu`
/// and the fields for threads. hlod_save writes a bound executable without its arguments.
hlod_error* hlod_bind(const hlod_executable* executable, const hlod_argument* arguments,
                      size_t argument_count, const hlod_run_options* options,
                      hlod_executable** bound);

/// Returns a result's memory to the pool that later runs draw on. Accepts null.
void hlod_memory_free(hlod_memory* memory);

// Handlers of XLA's foreign function interface, whose types are in xla/ffi/api/c_api.h

/// Set `size`, and either `execute` or `untyped`.
typedef struct hlod_ffi_target {
  size_t size;
  void *instantiate, *prepare, *initialize, *execute;  ///< Each is an XLA_FFI_Handler, or null.
  void* untyped;  ///< A function of the interface that XLA had before its FFI.
} hlod_ffi_target;

/// Binds the custom calls to `name`, in the executables that are compiled or loaded afterwards.
hlod_error* hlod_register_ffi_target(const char* name, const hlod_ffi_target* target);

/// Registers a type of state or of user data. If `*id` is zero, it is set to a new number. `info`
/// is null, or an XLA_FFI_TypeInfo that says how to destroy state of this type.
hlod_error* hlod_register_ffi_type(const char* name, int64_t* id, const void* info);

/// Has `resolve` told of each target that an executable needs and nobody has registered. It may
/// register the target. It replaces any earlier function, and may be null.
void hlod_set_ffi_resolver(void (*resolve)(const char* name));

/// Returns the XLA_FFI_Api, which XLA_FFI_REGISTER_HANDLER and XLA_FFI_REGISTER_TYPE take.
const void* hlod_ffi_api(void);

// Arrays that stay on the GPU between runs

/// Copies bytes to new memory on this process's GPU, which `copy` then owns as a result does.
hlod_error* hlod_to_gpu(const void* data, size_t bytes, hlod_result* copy);
/// Waits for all the runs that are queued, and then copies bytes back, if there are any.
hlod_error* hlod_from_gpu(void* data, const void* on_gpu, size_t bytes);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif  // HLOD_H_
