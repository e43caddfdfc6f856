// What the source files of hlod._native share.
#pragma once

#define Py_LIMITED_API 0x030b0000
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "sdk/c/hlod.h"

/// Raises `error` as an hlod.Error, and frees it.
PyObject* raise_error(hlod_error* error);

/// Takes ownership of the executable, even if it fails.
PyObject* new_handle(hlod_executable* executable);

/// Converts an executable's handle, for the format "O&".
int from_handle(PyObject* handle, void** executable);

/// Returns what lends a run the process's OpenMP threads, or null if it cannot. It needs the GIL.
hlod_lender* openmp_lender(void);

extern PyMethodDef ffi_methods[];
extern PyMethodDef run_at_methods[];
