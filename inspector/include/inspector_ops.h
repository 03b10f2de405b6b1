// Lists a shared library's XLA FFI handlers for inspector.ops.load_library.
//
//   INSPECTOR_OPS_HANDLER(Scale, ScaleImpl, xla::ffi::Ffi::Bind()...);
//
//   INSPECTOR_OPS_MANIFEST(R"json({
//     "version": 1,
//     "ops": [{"name": "mylib::scale", "handlers": {"cpu": "Scale"}, "signature": "(n)->(n)"}]
//   })json");
//
// Compile as C++17, with -shared -fPIC and the folders from inspector.ops.include_dirs().

#ifndef INSPECTOR_OPS_H_
#define INSPECTOR_OPS_H_

#define INSPECTOR_OPS_EXPORT extern "C" __attribute__((visibility("default")))

#include "xla/ffi/api/ffi.h"

// Like XLA_FFI_DEFINE_HANDLER_SYMBOL, and exported whatever the default visibility.
#define INSPECTOR_OPS_HANDLER(symbol, ...)                       \
  INSPECTOR_OPS_EXPORT XLA_FFI_Error* symbol(XLA_FFI_CallFrame*); \
  XLA_FFI_DEFINE_HANDLER_SYMBOL(symbol, __VA_ARGS__)

// Use it once in a library, outside any function.
#define INSPECTOR_OPS_MANIFEST(json)                                         \
  INSPECTOR_OPS_EXPORT const char* inspector_ops_manifest() { return json; } \
  static_assert(true)

#endif  // INSPECTOR_OPS_H_
