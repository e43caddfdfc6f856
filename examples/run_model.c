// Runs a model that hlod.torch.export wrote. It reads the elements of each input from standard
// input, and writes those of each result to standard output. From the repository's root:
//   cc -Isdk/c examples/run_model.c -Lbuild/lib -lhlod -Wl,-rpath,"$PWD/build/lib" -o run_model
//   ./run_model model.hlox [weights.safetensors] < inputs.bin > results.bin
#include <hlod.h>
#include <stdio.h>
#include <stdlib.h>

static void fail(const char* message) {
  fprintf(stderr, "run_model: %s\n", message);
  exit(EXIT_FAILURE);
}

static void check(hlod_error* error) {
  if (error) fail(hlod_error_message(error));
}

static void* allocate(size_t bytes) {
  void* memory = malloc(bytes > 0 ? bytes : 1);
  if (!memory) fail("out of memory");
  return memory;
}

static hlod_argument read_input(hlod_array_type type) {
  size_t bytes = hlod_element_size(type.element);
  for (int32_t d = 0; d < type.rank; ++d) bytes *= (size_t)type.dims[d];
  void* data = allocate(bytes);
  if (fread(data, 1, bytes, stdin) != bytes) fail("the inputs are cut short");
  return (hlod_argument){type, data, false};
}

int main(int argc, char** argv) {
  if (argc != 2 && argc != 3) fail("usage: run_model MODEL.hlox [WEIGHTS.safetensors]");

  // This prepares the weights, so a server would do it once and then run many times.
  hlod_executable* model;
  check(hlod_load_model(argv[1], argc == 3 ? argv[2] : NULL, &model));
  const hlod_description* it = hlod_describe(model);

  hlod_argument* inputs = allocate(it->parameter_count * sizeof *inputs);
  hlod_result* results = allocate(it->result_count * sizeof *results);
  for (size_t i = 0; i < it->parameter_count; ++i) inputs[i] = read_input(it->parameters[i]);
  if (getchar() != EOF) fail("there are bytes after the last input");

  check(hlod_run(model, inputs, it->parameter_count, results, it->result_count, NULL));

  for (size_t i = 0; i < it->result_count; ++i) {
    fwrite(results[i].data, 1, results[i].bytes, stdout);
    hlod_memory_free(results[i].memory);
  }
  if (fflush(stdout) != 0 || ferror(stdout)) fail("cannot write the results");
  for (size_t i = 0; i < it->parameter_count; ++i) free((void*)inputs[i].data);
  free(inputs);
  free(results);
  hlod_executable_free(model);
  return EXIT_SUCCESS;
}
