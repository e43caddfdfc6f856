// The functions of hlod._native that run and bind an executable on memory that others own. They
// take addresses as integers, and trust that arrays of the signature's types lie there.
#include "sdk/python/native.h"

static bool has_length(PyObject* list, size_t length, const char* what) {
  if ((size_t)PyList_Size(list) == length) return true;
  PyErr_Format(PyExc_ValueError, "expected the addresses of %zu %s", length, what);
  return false;
}

static void* address_at(PyObject* list, size_t i) {
  return (void*)PyLong_AsSize_t(PyList_GetItem(list, (Py_ssize_t)i));
}

static PyObject* run_at(PyObject* Py_UNUSED(self), PyObject* args) {
  void* executable;
  PyObject *sources, *targets;
  int threads;
  if (!PyArg_ParseTuple(args, "O&O!O!i", from_handle, &executable, &PyList_Type, &sources,
                        &PyList_Type, &targets, &threads)) {
    return NULL;
  }
  const hlod_description* signature = hlod_describe(executable);
  const size_t inputs = signature->parameter_count, outputs = signature->result_count;
  if (!has_length(sources, inputs, "arguments") || !has_length(targets, outputs, "results")) {
    return NULL;
  }
  hlod_argument* arguments = PyMem_Malloc(inputs * sizeof(hlod_argument) + outputs * sizeof(void*));
  if (!arguments) return PyErr_NoMemory();
  void** destinations = (void**)(arguments + inputs);
  for (size_t i = 0; i < inputs; ++i) {
    arguments[i] =
        (hlod_argument){.type = signature->parameters[i], .data = address_at(sources, i)};
  }
  for (size_t i = 0; i < outputs; ++i) destinations[i] = address_at(targets, i);

  if (!PyErr_Occurred()) {
    const hlod_run_options options = {
        .size = sizeof options, .threads = threads, .lend_threads = openmp_lender()};
    PyThreadState* thread = PyEval_SaveThread();
    hlod_error* error =
        hlod_run_into(executable, arguments, inputs, destinations, outputs, &options);
    PyEval_RestoreThread(thread);
    if (error) raise_error(error);
  }
  PyMem_Free(arguments);
  return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static PyObject* bind_at(PyObject* Py_UNUSED(self), PyObject* args) {
  void* executable;
  PyObject* sources;
  int threads;
  if (!PyArg_ParseTuple(args, "O&O!i", from_handle, &executable, &PyList_Type, &sources,
                        &threads)) {
    return NULL;
  }
  const hlod_description* signature = hlod_describe(executable);
  const size_t count = signature->fixed_count;
  if (!has_length(sources, count, "fixed arguments")) return NULL;

  hlod_argument* arguments = PyMem_New(hlod_argument, count);
  if (!arguments) return PyErr_NoMemory();
  for (size_t i = 0; i < count; ++i) {
    arguments[i] = (hlod_argument){.type = signature->parameters[signature->fixed[i]],
                                   .data = address_at(sources, i)};
  }

  hlod_executable* bound = NULL;
  if (!PyErr_Occurred()) {
    const hlod_run_options options = {.size = sizeof options,
                                      .threads = threads,
                                      .lend_threads = threads ? openmp_lender() : NULL};
    PyThreadState* thread = PyEval_SaveThread();
    hlod_error* error = hlod_bind(executable, arguments, count, &options, &bound);
    PyEval_RestoreThread(thread);
    if (error) raise_error(error);
  }
  PyMem_Free(arguments);
  return bound ? new_handle(bound) : NULL;
}

PyMethodDef run_at_methods[] = {
    {"bind_at", bind_at, METH_VARARGS, NULL},
    {"run_at", run_at, METH_VARARGS, NULL},
    {0},
};
