// hlod._native: the Python package's binding of the C API. It also holds the loop over a run's
// arrays, which would be too slow in Python. It reads arrays through the buffer protocol, so it
// works with any release of NumPy.
#include "sdk/python/native.h"

#include <string.h>

_Static_assert(sizeof(Py_ssize_t) == sizeof(int64_t), "a buffer's shape is passed as dims");

static const char kHandle[] = "hlod.Executable";

// These are set once, when the module is imported.
static PyObject* error_from_fault;
static PyObject* recompile_warning;
static PyObject* ndarray_type;
static PyObject* memory_type;
static PyObject* dtype_attribute;
static PyObject* dtype_named;

PyObject* raise_error(hlod_error* error) {
  PyObject* exception =
      PyObject_CallFunction(error_from_fault, "iiy", hlod_error_fault(error),
                            hlod_error_ffi_code(error), hlod_error_message(error));
  hlod_error_free(error);
  if (exception) PyErr_SetObject((PyObject*)Py_TYPE(exception), exception);
  Py_XDECREF(exception);
  return NULL;
}

// Memory: the object that owns a result's bytes, and is the base of its NumPy array.

typedef struct {
  PyObject base;
  hlod_result result;
} Memory;

static int memory_get_buffer(PyObject* self, Py_buffer* view, int flags) {
  const hlod_result* result = &((Memory*)self)->result;
  return PyBuffer_FillInfo(view, self, result->data, (Py_ssize_t)result->bytes, 0, flags);
}

static void memory_free(PyObject* self) {
  hlod_memory_free(((Memory*)self)->result.memory);
  PyObject_Free(self);
  Py_DECREF(memory_type);
}

static PyType_Spec memory_spec = {
    .name = "hlod._native.Memory",
    .basicsize = sizeof(Memory),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .slots =
        (PyType_Slot[]){{Py_bf_getbuffer, memory_get_buffer}, {Py_tp_dealloc, memory_free}, {0}},
};

// Executables

static void handle_free(PyObject* handle) {
  hlod_executable_free(PyCapsule_GetPointer(handle, kHandle));
}

PyObject* new_handle(hlod_executable* executable) {
  PyObject* handle = PyCapsule_New(executable, kHandle, handle_free);
  if (!handle) hlod_executable_free(executable);
  return handle;
}

int from_handle(PyObject* handle, void** executable) {
  *executable = PyCapsule_GetPointer(handle, kHandle);
  return *executable != NULL;
}

/// A call into the library, which is made without the GIL. Its callbacks take the GIL back, and
/// once one has raised an exception, no more Python runs until the call has ended.
typedef struct {
  PyObject* on_progress;
  PyThreadState* thread;
} Call;

static bool enter_python(Call* call) {
  PyEval_RestoreThread(call->thread);
  return !PyErr_Occurred();
}

static void leave_python(Call* call) { call->thread = PyEval_SaveThread(); }

static bool is_interrupted(void* call) {
  const bool raised = !enter_python(call) || PyErr_CheckSignals() < 0;
  leave_python(call);
  return raised;
}

static void report_progress(const hlod_progress* now, void* call) {
  if (enter_python(call)) {
    Py_XDECREF(PyObject_CallFunction(((Call*)call)->on_progress, "sddK", now->phase, now->fraction,
                                     now->elapsed_seconds, (unsigned long long)now->job));
  }
  leave_python(call);
}

static void report_warning(const char* message, void* call) {
  if (enter_python(call)) PyErr_WarnEx(recompile_warning, message, /*stack_level=*/2);
  leave_python(call);
}

/// `progress` is a function, True for the library's own display, or None.
static void begin_call(Call* call, PyObject* progress, hlod_compile_options* options) {
  options->context = call;
  options->show_progress = progress == Py_True;
  options->on_progress = PyCallable_Check(progress) ? report_progress : NULL;
  options->interrupted = is_interrupted;
  options->on_warning = report_warning;
  call->on_progress = progress;
  leave_python(call);
}

/// Returns false if there is an exception. One from a callback hides the library's error.
static bool end_call(Call* call, hlod_error* error) {
  if (!enter_python(call)) {
    hlod_error_free(error);
    return false;
  }
  if (error) raise_error(error);
  return !error;
}

static PyObject* compile(PyObject* Py_UNUSED(self), PyObject* args) {
  Py_buffer module, fixed;
  PyObject* progress;
  hlod_compile_options options = {.size = sizeof options};
  if (!PyArg_ParseTuple(args, "y*ssipyi(idd)dOy*", &module, &options.level, &options.target,
                        &options.replicas, &options.no_cache, &options.label, &options.strict,
                        &options.tries, &options.first_pause_seconds,
                        &options.longest_pause_seconds, &options.deadline_seconds, &progress,
                        &fixed)) {
    return NULL;
  }
  options.fixed = fixed.buf;
  options.fixed_count = (size_t)fixed.len / sizeof *options.fixed;
  Call call;
  hlod_executable* executable = NULL;
  begin_call(&call, progress, &options);
  const bool compiled =
      end_call(&call, hlod_compile(module.buf, (size_t)module.len, &options, &executable));
  PyBuffer_Release(&module);
  PyBuffer_Release(&fixed);
  if (compiled) return new_handle(executable);
  hlod_executable_free(executable);
  return NULL;
}

static PyObject* promote(PyObject* Py_UNUSED(self), PyObject* args) {
  void* executable;
  PyObject* progress;
  hlod_compile_options options = {.size = sizeof options};
  if (!PyArg_ParseTuple(args, "O&dO", from_handle, &executable, &options.deadline_seconds,
                        &progress)) {
    return NULL;
  }
  Call call;
  begin_call(&call, progress, &options);
  return end_call(&call, hlod_promote(executable, &options)) ? Py_NewRef(Py_None) : NULL;
}

static PyObject* load(PyObject* Py_UNUSED(self), PyObject* args) {
  const char *path, *weights = NULL;
  if (!PyArg_ParseTuple(args, "y|y", &path, &weights)) return NULL;
  hlod_executable* executable = NULL;
  PyThreadState* thread = PyEval_SaveThread();
  hlod_error* error = hlod_load_model(path, weights, &executable);
  PyEval_RestoreThread(thread);
  return error ? raise_error(error) : new_handle(executable);
}

static PyObject* save(PyObject* Py_UNUSED(self), PyObject* args) {
  void* executable;
  const char* path;
  if (!PyArg_ParseTuple(args, "O&y", from_handle, &executable, &path)) return NULL;
  PyThreadState* thread = PyEval_SaveThread();
  hlod_error* error = hlod_save(executable, path);
  PyEval_RestoreThread(thread);
  return error ? raise_error(error) : Py_NewRef(Py_None);
}

static PyObject* save_model(PyObject* Py_UNUSED(self), PyObject* args) {
  void* executable;
  const char *path, *manifest, *tensors;
  Py_ssize_t bytes;
  if (!PyArg_ParseTuple(args, "O&ysy#", from_handle, &executable, &path, &manifest, &tensors,
                        &bytes)) {
    return NULL;
  }
  PyThreadState* thread = PyEval_SaveThread();
  hlod_error* error = hlod_save_model(executable, path, manifest, tensors, (size_t)bytes);
  PyEval_RestoreThread(thread);
  return error ? raise_error(error) : Py_NewRef(Py_None);
}

static PyObject* shape_of(const hlod_array_type* type) {
  PyObject* shape = PyTuple_New(type->rank);
  for (int32_t d = 0; shape && d < type->rank; ++d) {
    PyObject* size = PyLong_FromLongLong(type->dims[d]);
    if (!size || PyTuple_SetItem(shape, d, size) < 0) Py_CLEAR(shape);
  }
  return shape;
}

static PyObject* describe_arrays(const hlod_array_type* types, size_t count) {
  PyObject* list = PyList_New((Py_ssize_t)count);
  for (size_t i = 0; list && i < count; ++i) {
    PyObject* item =
        Py_BuildValue("sN", hlod_element_numpy_name(types[i].element), shape_of(&types[i]));
    if (!item || PyList_SetItem(list, (Py_ssize_t)i, item) < 0) Py_CLEAR(list);
  }
  return list;
}

static PyObject* fixed_of(const hlod_description* it) {
  PyObject* positions = PyTuple_New((Py_ssize_t)it->fixed_count);
  for (size_t i = 0; positions && i < it->fixed_count; ++i) {
    PyObject* position = PyLong_FromLong(it->fixed[i]);
    if (!position || PyTuple_SetItem(positions, (Py_ssize_t)i, position) < 0) Py_CLEAR(positions);
  }
  return positions;
}

static PyObject* describe(PyObject* Py_UNUSED(self), PyObject* handle) {
  void* executable;
  if (!from_handle(handle, &executable)) return NULL;
  const hlod_description* it = hlod_describe(executable);
  return Py_BuildValue("{ss sz ss ss si sL sN sN sN sL}", "key", it->key, "cache", it->cache,
                       "level", it->level, "target", it->target, "replicas", it->replicas,
                       "scratch_bytes", (long long)it->scratch_bytes, "parameters",
                       describe_arrays(it->parameters, it->parameter_count), "results",
                       describe_arrays(it->results, it->result_count), "fixed", fixed_of(it),
                       "prepared_bytes", (long long)it->prepared_bytes);
}

static PyObject* arity(PyObject* Py_UNUSED(self), PyObject* handle) {
  void* executable;
  if (!from_handle(handle, &executable)) return NULL;
  const hlod_description* it = hlod_describe(executable);
  return Py_BuildValue("in", it->replicas, (Py_ssize_t)it->parameter_count);
}

static PyObject* hlo_name(PyObject* Py_UNUSED(self), PyObject* args) {
  const char* wanted;
  if (!PyArg_ParseTuple(args, "s", &wanted)) return NULL;
  for (hlod_element element = 0; element <= UINT8_MAX; ++element) {
    const char* name = hlod_element_numpy_name(element);
    if (name && strcmp(name, wanted) == 0) return PyUnicode_FromString(hlod_element_name(element));
  }
  return Py_NewRef(Py_None);
}

// Running

/// Returns a borrowed reference to a dtype. It is looked up on first use, as it may need ml_dtypes.
static PyObject* dtype_of(hlod_element element) {
  static PyObject* dtypes[UINT8_MAX + 1];
  PyObject** dtype = &dtypes[(uint8_t)element];
  if (!*dtype) *dtype = PyObject_CallFunction(dtype_named, "s", hlod_element_numpy_name(element));
  return *dtype;
}

static bool have_dtypes(const hlod_array_type* types, size_t count) {
  for (size_t i = 0; i < count; ++i) {
    if (!dtype_of(types[i].element)) return false;
  }
  return true;
}

/// Views `value` if it is an array that the runtime can read as it stands.
static bool view_directly(PyObject* value, PyObject* dtype, Py_buffer* view) {
  if ((PyObject*)Py_TYPE(value) != ndarray_type) return false;
  PyObject* actual = PyObject_GetAttr(value, dtype_attribute);
  const bool same = actual && PyObject_RichCompareBool(actual, dtype, Py_EQ) == 1;
  Py_XDECREF(actual);
  // No format is asked for: NumPy has none for ml_dtypes' types.
  if (!same || PyObject_GetBuffer(value, view, PyBUF_C_CONTIGUOUS) < 0) {
    PyErr_Clear();
    return false;
  }
  if ((uintptr_t)view->buf % (size_t)view->itemsize == 0) return true;
  PyBuffer_Release(view);
  return false;
}

static bool view_adapted(PyObject* adapt, Py_ssize_t index, PyObject* value, Py_buffer* view) {
  PyObject* array = PyObject_CallFunction(adapt, "nO", index, value);
  const bool viewed = array && PyObject_GetBuffer(array, view, PyBUF_C_CONTIGUOUS) == 0;
  Py_XDECREF(array);
  return viewed;
}

/// Makes an array over the buffer of `holder`, and steals the reference to `holder`.
static PyObject* array_in(PyObject* holder, const hlod_array_type* type) {
  PyObject* shape = shape_of(type);
  PyObject* array = shape ? PyObject_CallFunctionObjArgs(ndarray_type, shape,
                                                         dtype_of(type->element), holder, NULL)
                          : NULL;
  Py_XDECREF(shape);
  Py_DECREF(holder);
  return array;
}

/// Takes ownership of every result's memory, even if it fails.
static PyObject* wrap_results(const hlod_description* signature, const hlod_result* results,
                              const Py_buffer* views) {
  const size_t count = (size_t)signature->replicas * signature->result_count;
  PyObject* list = PyList_New((Py_ssize_t)count);
  for (size_t i = 0; i < count; ++i) {
    PyObject* holder = NULL;
    if (list && results[i].donor >= 0) {
      const Py_buffer* own = views + i / signature->result_count * signature->parameter_count;
      holder = Py_NewRef(own[results[i].donor].obj);
    } else if (list && (holder = (PyObject*)PyObject_New(Memory, (PyTypeObject*)memory_type))) {
      ((Memory*)holder)->result = results[i];
    } else {
      hlod_memory_free(results[i].memory);
    }
    const hlod_array_type* type = &signature->results[i % signature->result_count];
    PyObject* array = holder ? array_in(holder, type) : NULL;
    if (!array || PyList_SetItem(list, (Py_ssize_t)i, array) < 0) Py_CLEAR(list);
  }
  return list;
}

/// Puts an integer, or None for new numbers, into the options of a run.
static int from_seed(PyObject* seed, void* options) {
  if (seed == Py_None) return true;
  ((hlod_run_options*)options)->seed = PyLong_AsUnsignedLongLong(seed);
  ((hlod_run_options*)options)->has_seed = true;
  return !PyErr_Occurred();
}

static PyObject* run(PyObject* Py_UNUSED(self), PyObject* args) {
  void* executable;
  PyObject *values, *adapt;
  const char* donated;
  Py_ssize_t donated_count;
  hlod_run_options options = {.size = sizeof options};
  if (!PyArg_ParseTuple(args, "O&O!y#O&O", from_handle, &executable, &PyTuple_Type, &values,
                        &donated, &donated_count, from_seed, &options, &adapt)) {
    return NULL;
  }
  const hlod_description* signature = hlod_describe(executable);
  const size_t replicas = (size_t)signature->replicas;
  const Py_ssize_t each = (Py_ssize_t)signature->parameter_count;
  const Py_ssize_t count = signature->replicas * each;
  if (PyTuple_Size(values) != count)
    return PyErr_Format(PyExc_ValueError, "expected %zd values", count);
  if (!have_dtypes(signature->parameters, signature->parameter_count) ||
      !have_dtypes(signature->results, signature->result_count)) {
    return NULL;
  }

  PyObject* arrays = NULL;
  Py_ssize_t viewed = 0;
  Py_buffer* views = PyMem_New(Py_buffer, count);
  hlod_argument* arguments = PyMem_New(hlod_argument, count);
  hlod_result* results = PyMem_New(hlod_result, (replicas * signature->result_count));
  if (!views || !arguments || !results) {
    PyErr_NoMemory();
    goto release;
  }
  for (; viewed < count; ++viewed) {
    const Py_ssize_t position = viewed % each;
    Py_buffer* view = &views[viewed];
    PyObject* value = PyTuple_GetItem(values, viewed);
    if (!view_directly(value, dtype_of(signature->parameters[position].element), view) &&
        !view_adapted(adapt, viewed, value, view)) {
      goto release;
    }
    arguments[viewed] = (hlod_argument){
        .type = {signature->parameters[position].element, view->ndim, (const int64_t*)view->shape},
        .data = view->buf,
        .donated = position < donated_count && donated[position] && !view->readonly,
    };
  }

  PyThreadState* thread = PyEval_SaveThread();
  hlod_error* error = replicas == 1
                          ? hlod_run(executable, arguments, (size_t)each, results,
                                     signature->result_count, &options)
                          : hlod_run_replicas(executable, replicas, arguments, (size_t)each,
                                              results, signature->result_count, &options);
  PyEval_RestoreThread(thread);
  arrays = error ? raise_error(error) : wrap_results(signature, results, views);

release:
  while (viewed > 0) PyBuffer_Release(&views[--viewed]);
  PyMem_Free(views);
  PyMem_Free(arguments);
  PyMem_Free(results);
  return arrays;
}

// Arrays on the GPU. Each is a capsule of its address, whose context owns it.

static const char kGpuMemory[] = "hlod.GpuMemory";

static void gpu_memory_free(PyObject* capsule) { hlod_memory_free(PyCapsule_GetContext(capsule)); }

static PyObject* new_gpu_memory(const hlod_result* array) {
  PyObject* capsule = PyCapsule_New(array->data, kGpuMemory, gpu_memory_free);
  capsule ? (void)PyCapsule_SetContext(capsule, array->memory) : hlod_memory_free(array->memory);
  return capsule;
}

static PyObject* to_gpu(PyObject* Py_UNUSED(self), PyObject* array) {
  Py_buffer view;
  if (PyObject_GetBuffer(array, &view, PyBUF_C_CONTIGUOUS) < 0) return NULL;
  hlod_result copy;
  PyThreadState* thread = PyEval_SaveThread();
  hlod_error* error = hlod_to_gpu(view.buf, (size_t)view.len, &copy);
  PyEval_RestoreThread(thread);
  PyBuffer_Release(&view);
  return error ? raise_error(error) : new_gpu_memory(&copy);
}

static PyObject* from_gpu(PyObject* Py_UNUSED(self), PyObject* args) {
  PyObject* memory;
  Py_buffer view;
  if (!PyArg_ParseTuple(args, "Ow*", &memory, &view)) return NULL;
  const void* address = PyCapsule_GetPointer(memory, kGpuMemory);
  PyThreadState* thread = PyEval_SaveThread();
  hlod_error* error = address ? hlod_from_gpu(view.buf, address, (size_t)view.len) : NULL;
  PyEval_RestoreThread(thread);
  PyBuffer_Release(&view);
  return error ? raise_error(error) : address ? Py_NewRef(Py_None) : NULL;
}

static PyObject* run_on_gpu(PyObject* Py_UNUSED(self), PyObject* args) {
  void* executable;
  PyObject* memories;
  const char* donated;
  Py_ssize_t count;
  hlod_run_options options = {.size = sizeof options, .on_gpu = true};
  if (!PyArg_ParseTuple(args, "O&O!y#O&", from_handle, &executable, &PyTuple_Type, &memories,
                        &donated, &count, from_seed, &options)) {
    return NULL;
  }
  const hlod_description* signature = hlod_describe(executable);
  if (PyTuple_Size(memories) != count || (size_t)count != signature->parameter_count) {
    return PyErr_Format(PyExc_ValueError, "expected %zu arrays", signature->parameter_count);
  }
  PyObject* list = NULL;
  hlod_argument* arguments = PyMem_New(hlod_argument, count);
  hlod_result* results = PyMem_New(hlod_result, signature->result_count);
  if (!arguments || !results) PyErr_NoMemory();
  for (Py_ssize_t i = 0; arguments && i < count; ++i) {
    const void* address = PyCapsule_GetPointer(PyTuple_GetItem(memories, i), kGpuMemory);
    arguments[i] = (hlod_argument){signature->parameters[i], address, donated[i]};
  }
  if (!PyErr_Occurred()) {
    PyThreadState* thread = PyEval_SaveThread();
    hlod_error* error =
        hlod_run(executable, arguments, (size_t)count, results, signature->result_count, &options);
    PyEval_RestoreThread(thread);
    list = error ? raise_error(error) : PyList_New((Py_ssize_t)signature->result_count);
    for (size_t i = 0; !error && i < signature->result_count; ++i) {
      PyObject* memory = results[i].donor < 0
                             ? new_gpu_memory(&results[i])
                             : Py_NewRef(PyTuple_GetItem(memories, results[i].donor));
      if (!list) Py_XDECREF(memory);
      if (list && (!memory || PyList_SetItem(list, (Py_ssize_t)i, memory) < 0)) Py_CLEAR(list);
    }
  }
  PyMem_Free(arguments);
  PyMem_Free(results);
  return list;
}

// The module. _native.pyi describes its functions.

static PyModuleDef definition = {
    .m_base = PyModuleDef_HEAD_INIT,
    .m_name = "hlod._native",
    .m_size = -1,
    .m_methods = (PyMethodDef[]){{"compile", compile, METH_VARARGS, NULL},
                                 {"promote", promote, METH_VARARGS, NULL},
                                 {"load", load, METH_VARARGS, NULL},
                                 {"save", save, METH_VARARGS, NULL},
                                 {"save_model", save_model, METH_VARARGS, NULL},
                                 {"describe", describe, METH_O, NULL},
                                 {"arity", arity, METH_O, NULL},
                                 {"hlo_name", hlo_name, METH_VARARGS, NULL},
                                 {"run", run, METH_VARARGS, NULL},
                                 {"to_gpu", to_gpu, METH_O, NULL},
                                 {"from_gpu", from_gpu, METH_VARARGS, NULL},
                                 {"run_on_gpu", run_on_gpu, METH_VARARGS, NULL},
                                 {0}},
};

static PyObject* import_from(const char* module_name, const char* name) {
  PyObject* module = PyImport_ImportModule(module_name);
  PyObject* value = module ? PyObject_GetAttrString(module, name) : NULL;
  Py_XDECREF(module);
  return value;
}

PyMODINIT_FUNC PyInit__native(void) {
  if (!(error_from_fault = import_from("hlod._error", "from_fault")) ||
      !(recompile_warning = import_from("hlod._error", "RecompileWarning")) ||
      !(dtype_named = import_from("hlod._dtypes", "dtype_named")) ||
      !(ndarray_type = import_from("numpy", "ndarray")) ||
      !(memory_type = PyType_FromSpec(&memory_spec)) ||
      !(dtype_attribute = PyUnicode_InternFromString("dtype"))) {
    return NULL;
  }
  PyObject* module = PyModule_Create(&definition);
  if (module && PyModule_AddStringConstant(module, "version", hlod_version()) < 0) Py_CLEAR(module);
  if (module && PyModule_AddFunctions(module, ffi_methods) < 0) Py_CLEAR(module);
  if (module && PyModule_AddFunctions(module, run_at_methods) < 0) Py_CLEAR(module);
  return module;
}
