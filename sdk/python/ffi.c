// The functions of hlod._native that register FFI handlers. They take addresses as integers.
#include "sdk/python/native.h"

static int from_address(PyObject* number, void** address) {
  *address = PyLong_AsVoidPtr(number);
  return !PyErr_Occurred();
}

static PyObject* none_unless(hlod_error* error) {
  return error ? raise_error(error) : Py_NewRef(Py_None);
}

static PyObject* capsule_address(PyObject* Py_UNUSED(self), PyObject* capsule) {
  if (!PyCapsule_CheckExact(capsule)) return Py_NewRef(Py_None);
  return PyLong_FromVoidPtr(PyCapsule_GetPointer(capsule, PyCapsule_GetName(capsule)));
}

static PyObject* register_ffi_target(PyObject* Py_UNUSED(self), PyObject* args) {
  const char* name;
  hlod_ffi_target target = {.size = sizeof target};
  if (!PyArg_ParseTuple(args, "yO&O&O&O&", &name, from_address, &target.instantiate, from_address,
                        &target.prepare, from_address, &target.initialize, from_address,
                        &target.execute)) {
    return NULL;
  }
  return none_unless(hlod_register_ffi_target(name, &target));
}

static PyObject* register_untyped_target(PyObject* Py_UNUSED(self), PyObject* args) {
  const char* name;
  hlod_ffi_target target = {.size = sizeof target};
  if (!PyArg_ParseTuple(args, "yO&", &name, from_address, &target.untyped)) return NULL;
  return none_unless(hlod_register_ffi_target(name, &target));
}

static PyObject* register_ffi_type(PyObject* Py_UNUSED(self), PyObject* args) {
  const char* name;
  void *id, *info;
  if (!PyArg_ParseTuple(args, "yO&O&", &name, from_address, &id, from_address, &info)) return NULL;
  return none_unless(hlod_register_ffi_type(name, id, info));
}

static PyObject* set_ffi_resolver(PyObject* Py_UNUSED(self), PyObject* address) {
  void* resolver;
  if (!from_address(address, &resolver)) return NULL;
  hlod_set_ffi_resolver((void (*)(const char*))resolver);
  return Py_NewRef(Py_None);
}

PyMethodDef ffi_methods[] = {
    {"capsule_address", capsule_address, METH_O, NULL},
    {"register_ffi_target", register_ffi_target, METH_VARARGS, NULL},
    {"register_untyped_target", register_untyped_target, METH_VARARGS, NULL},
    {"register_ffi_type", register_ffi_type, METH_VARARGS, NULL},
    {"set_ffi_resolver", set_ffi_resolver, METH_O, NULL},
    {0},
};
