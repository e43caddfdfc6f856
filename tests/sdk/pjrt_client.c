// A PJRT client in plain C, with no framework and no header of hlod's. tests/e2e/sdk/test_pjrt.py
// runs it. It loads a plugin, compiles a program, runs that on vectors of f32, and prints each
// result as a line.
//
//   pjrt_client PLUGIN FORMAT PROGRAM OPTIONS [VECTOR...]
//
// FORMAT is "mlir", "hlo", or "saved" for a serialized executable. PROGRAM and OPTIONS are files. A
// VECTOR is written as "1,2,3". With the PLUGIN alone, it checks some buffer calls and prints the
// plugin's attributes.
#include <dlfcn.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// clang-format off
/// The positions of functions in PJRT_Api.
enum Slot {
  ERROR_MESSAGE = 1, INITIALIZE = 3, ATTRIBUTES = 4, EVENT_DESTROY = 5, EVENT_AWAIT = 8,
  CLIENT_CREATE = 10, CLIENT_DESTROY = 11, ADDRESSABLE_DEVICES = 16, COMPILE = 20, FROM_HOST = 22,
  EXECUTABLE_DESTROY = 40, NUM_OUTPUTS = 44, LOADED_DESTROY = 50, GET_EXECUTABLE = 51, EXECUTE = 55,
  DESERIALIZE = 56, BUFFER_DESTROY = 58, COPY_TO_DEVICE = 69, TO_HOST = 70, UNSAFE_POINTER = 73,
  CREATE_VIEW = 93, CREATE_UNINITIALIZED = 112,
};
// clang-format on
enum { F32 = 11, MAX_COUNT = 16 };

static const struct Api {
  size_t size;
  void* extensions;
  size_t version_size;
  void* version_extensions;
  int major, minor;
  void* (*slots[])(void* call);
}* api;

/// Every field of a call's struct is eight bytes wide, with its padding, so a call can be written
/// as a list of words.
typedef uintptr_t Word;
#define W(value) ((Word)(value))
#define CALL(slot, ...) call(slot, (Word[]){0, 0, __VA_ARGS__}, sizeof((Word[]){0, 0, __VA_ARGS__}))

static void die(const char* message, size_t size) {
  fprintf(stderr, "%.*s\n", (int)size, message);
  exit(1);
}

/// Returns the call's fields after its size and its extensions. The answers are among them.
static Word* call(enum Slot slot, Word* words, size_t size) {
  words[0] = size;
  void* error = api->slots[slot](words);
  if (error) {
    const Word* message = CALL(ERROR_MESSAGE, W(error), 0, 0);
    die((const char*)message[1], message[2]);
  }
  return words + 2;
}

static void await(Word event) {
  CALL(EVENT_AWAIT, event);
  CALL(EVENT_DESTROY, event);
}

typedef struct Bytes {
  char* data;
  size_t size;
} Bytes;

/// An empty file gives a null pointer, as clients pass when they have no options.
static Bytes read_file(const char* path) {
  FILE* file = fopen(path, "rb");
  if (!file || fseek(file, 0, SEEK_END) != 0) die(path, strlen(path));
  Bytes bytes = {NULL, (size_t)ftell(file)};
  if (bytes.size > 0) {
    rewind(file);
    bytes.data = malloc(bytes.size);
    if (fread(bytes.data, 1, bytes.size, file) != bytes.size) die(path, strlen(path));
  }
  fclose(file);
  return bytes;
}

static Word upload(Word client, Word device, char* text) {
  float values[MAX_COUNT];
  int64_t count = 0;
  for (char* item = strtok(text, ","); item && count < MAX_COUNT; item = strtok(NULL, ",")) {
    values[count++] = strtof(item, NULL);
  }
  const Word* done =
      CALL(FROM_HOST, client, W(values), F32, W(&count), 1, 0, 0, 0, device, 0, 0, 0, 0);
  await(done[11]);
  return done[12];
}

static void print_and_destroy(Word buffer) {
  float values[MAX_COUNT];
  const size_t count = CALL(TO_HOST, buffer, 0, 0, 0, 0)[3] / sizeof(float);
  await(CALL(TO_HOST, buffer, 0, W(values), sizeof values, 0)[4]);
  for (size_t i = 0; i < count; ++i) printf("%g%c", values[i], i + 1 < count ? ' ' : '\n');
  CALL(BUFFER_DESTROY, buffer);
}

static Word load(Word client, const char* format, Bytes code, Bytes options) {
  if (strcmp(format, "saved") == 0) return CALL(DESERIALIZE, client, W(code.data), code.size, 0)[3];
  const Word program[] = {6 * sizeof(Word), 0, W(code.data), code.size, W(format), strlen(format)};
  return CALL(COMPILE, client, W(program), W(options.data), options.size, 0)[4];
}

static void run(Word loaded, Word device, const Word* arguments, size_t count) {
  const Word executable = CALL(GET_EXECUTABLE, loaded, 0)[1];
  const size_t result_count = CALL(NUM_OUTPUTS, executable, 0)[1];
  CALL(EXECUTABLE_DESTROY, executable);
  if (result_count > MAX_COUNT) die("too many results", 16);

  // The lists are by device. Clients leave one null if it would be empty.
  Word results[MAX_COUNT], done = 0;
  const Word argument_lists = W(arguments), result_lists = W(results);
  const Word options[10] = {sizeof options};
  CALL(EXECUTE, loaded, W(options), count ? W(&argument_lists) : 0, 1, count,
       result_count ? W(&result_lists) : 0, W(&done), device);
  await(done);
  for (size_t i = 0; i < result_count; ++i) print_and_destroy(results[i]);
}

/// Writes to a buffer through its address, before and after it is copied. No copy may change.
static void write_in_place(Word client, Word device) {
  const int64_t count = 1;
  const Word buffer = CALL(CREATE_UNINITIALIZED, client, W(&count), 1, F32, 0, device, 0, 0)[7];
  *(float*)CALL(UNSAFE_POINTER, buffer, 0)[1] = 1;
  const Word first = CALL(COPY_TO_DEVICE, buffer, device, 0)[2];
  const Word second = CALL(COPY_TO_DEVICE, first, device, 0)[2];
  *(float*)CALL(UNSAFE_POINTER, buffer, 0)[1] = 2;
  *(float*)CALL(UNSAFE_POINTER, second, 0)[1] = 3;
  print_and_destroy(first);
  print_and_destroy(buffer);
  print_and_destroy(second);
}

static void print_release(void* data, void* context) {
  printf("%s %g\n", (const char*)context, *(float*)data);
}

/// Changes an array that a buffer views. The view shows that, and its copy does not.
static void view_in_place(Word client, Word device) {
  const int64_t count = 1;
  _Alignas(64) float value = 4;
  const Word view = CALL(CREATE_VIEW, client, W(&value), W(&count), 1, F32, 0, device,
                         W(print_release), W("released"), 0, 0, 0)[10];
  const Word copy = CALL(COPY_TO_DEVICE, view, device, 0)[2];
  value = 5;
  print_and_destroy(view);
  print_and_destroy(copy);
}

static void print_attributes(void) {
  const Word* attributes = CALL(ATTRIBUTES, 0, 0);
  for (size_t i = 0; i < attributes[1]; ++i) {
    const Word* attribute = (const Word*)attributes[0] + 7 * i;
    printf("%.*s", (int)attribute[3], (const char*)attribute[2]);
    for (size_t j = 0; j < attribute[6]; ++j) printf(" %d", (int)((int64_t*)attribute[5])[j]);
    printf("\n");
  }
}

int main(int argc, char** argv) {
  if (argc != 2 && (argc < 5 || argc > 5 + MAX_COUNT)) return 2;
  void* library = dlopen(argv[1], RTLD_NOW);
  const struct Api* (*get_api)(void) = NULL;
  if (library) *(void**)&get_api = dlsym(library, "GetPjrtApi");
  if (!get_api) {
    const char* reason = dlerror();
    die(reason, strlen(reason));
  }
  api = get_api();
  CALL(INITIALIZE, 0);
  const Word client = CALL(CLIENT_CREATE, 0, 0, 0, 0, 0, 0, 0)[6];
  const Word device = *(const Word*)CALL(ADDRESSABLE_DEVICES, client, 0, 0)[1];

  if (argc == 2) {
    write_in_place(client, device);
    view_in_place(client, device);
    print_attributes();
  } else {
    const Bytes code = read_file(argv[3]), options = read_file(argv[4]);
    const Word loaded = load(client, argv[2], code, options);
    free(code.data);
    free(options.data);
    Word arguments[MAX_COUNT];
    for (int i = 5; i < argc; ++i) arguments[i - 5] = upload(client, device, argv[i]);
    run(loaded, device, arguments, argc - 5);
    for (int i = 5; i < argc; ++i) CALL(BUFFER_DESTROY, arguments[i - 5]);
    CALL(LOADED_DESTROY, loaded);
  }
  CALL(CLIENT_DESTROY, client);
  return 0;
}
